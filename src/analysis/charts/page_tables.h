#pragma once

#include <vector>

#include "analysis/charts/charts.h"
#include "analysis/compare/comparison.h"

/// The data that the page's scripts read. Unlike that of the JSON form, it may change at any time.
namespace stepwatch {

/// The tables refer to the arguments, which must outlive them.
std::vector<Table> run_tables(const Report& report, const Charts& charts, bool with_lists);
std::vector<Table> change_tables(const Comparison& comparison);

}  // namespace stepwatch
