#pragma once

#include <cstddef>

#include "analysis/charts/charts.h"

namespace stepwatch {

/// `runs_on_page` share the room for heat maps.
Charts make_charts(const Report& report, std::size_t runs_on_page);

}  // namespace stepwatch
