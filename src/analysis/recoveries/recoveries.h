#pragma once

#include <vector>

#include "base/recovery.h"
#include "table/table.h"

namespace stepwatch {

/// Sorts them, and keeps the costliest account of each.
void keep_each_once(std::vector<Recovery>& recoveries);

Table recoveries_table(const std::vector<Recovery>& recoveries);

}  // namespace stepwatch
