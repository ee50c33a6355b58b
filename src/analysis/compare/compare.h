#pragma once

#include <optional>

#include "analysis/compare/comparison.h"
#include "analysis/summary/summary.h"

namespace stepwatch {

/// Compares two runs per step and rank. Their digests must hold kernels by step. A step that grew
/// by more than `limit`, beyond the noise, is a regression. Sources and warnings are left to the
/// caller. Throws Error if only one run has steps.
Comparison compare(const Job& before, const Job& after, const NameFilter& filter,
                   std::optional<double> limit, Warnings& warnings);

}  // namespace stepwatch
