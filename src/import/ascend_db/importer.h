#pragma once

#include "import/importer.h"

namespace stepwatch::ascend_db {

/// For the SQLite databases of torch_npu, MindSpore, msprof and msmonitor.
const Importer& importer();

}  // namespace stepwatch::ascend_db
