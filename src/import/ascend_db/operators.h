#pragma once

#include <vector>
#include "import/ascend_db/profile_database.h"

namespace stepwatch::ascend_db {

/// Reads the members that `parts` names.
Operators read_operators(const sqlite::Database& database, Cells& cells, Parts parts);

std::optional<InputPath> find_analysis_database(const InputPath& profile);

/// From the analysis database that lies beside `profile`; none if there is none.
std::vector<StatedBreakdown> read_stated_breakdowns(const InputPath& profile, Warnings& warnings);

/// The same from that database itself.
std::vector<StatedBreakdown> read_step_trace_time(const sqlite::Database& analysis);

}  // namespace stepwatch::ascend_db
