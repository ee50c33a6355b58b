#pragma once

#include <cstddef>
#include <span>

#include "base/recovery.h"
#include "output/text/document.h"

namespace stepwatch {

/// A section with the latest `top`, if there are any.
void add_recoveries(TextDocument& document, std::span<const Recovery> recoveries, std::size_t top);

}  // namespace stepwatch
