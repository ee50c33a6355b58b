#pragma once

#include "base/pattern.h"

namespace stepwatch {

/// What the user says that some names are.
struct Choices {
  /// Operators and launches that count as ranges.
  Patterns as_range;
  /// Ranges and operators that are the steps.
  Patterns step_range;
  /// Kernels that communicate, besides those that are known to.
  Patterns communication;
};

}  // namespace stepwatch
