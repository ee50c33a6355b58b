#pragma once

#include <span>

#include "analysis/findings/finding.h"
#include "analysis/hang/stop.h"

namespace stepwatch {

/// `ranks` are those that the stop was found among.
Finding finding_of(const Stop& stop, std::span<const Standing> ranks);

}  // namespace stepwatch
