#pragma once

#include "import/ascend_db/profile_database.h"

namespace stepwatch::ascend_db {

/// Reads the members of the supplement that `parts` names, some from the analysis database that
/// lies beside `database`.
Supplement read_supplement(const sqlite::Database& database, Cells& cells, Parts parts,
                           Warnings& warnings);

}  // namespace stepwatch::ascend_db
