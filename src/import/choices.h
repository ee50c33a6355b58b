#pragma once

#include <cstddef>

#include "base/pattern.h"

namespace stepwatch {

/// What the user says that some names are, and which steps matter.
struct Choices {
  /// Operators and launches that count as ranges.
  Patterns as_range;
  /// Ranges and operators that are the steps.
  Patterns step_range;
  /// Kernels that communicate, besides those that are known to.
  Patterns communication;
  /// Unless it is 0, an importer may leave out all that came before so many last steps.
  std::size_t last_steps = 0;
};

}  // namespace stepwatch
