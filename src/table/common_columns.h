#pragma once

#include <vector>

#include "base/run_label.h"
#include "base/warnings.h"
#include "table/columns.h"

/// What the results of several analyses have in common.
namespace stepwatch {

/// Of the RunLabel that `get` gives.
constexpr auto run_columns(auto get) {
  return columns_of(
      get, column("run", &RunLabel::id, "The run or attempt that was read; null for a profile."),
      column("began_ns", &RunLabel::began, Unit::kTimestamp, "When that began."));
}

Table warnings_table(const std::vector<Warning>& warnings);

}  // namespace stepwatch
