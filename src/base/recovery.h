#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch {

/// A fault of one rank, and what became of it.
struct Recovery {
  /// Puts the job's recoveries in order. The victims of one have the same.
  std::int64_t number = 0;
  StepId step = 0;
  std::optional<Rank> rank;
  std::string cause;
  std::string outcome;
  /// Empty if it was repaired in place.
  std::string reason;
  Nanos cost = 0;
  std::int64_t bytes = 0;

  /// The same for every process that tells of it.
  auto key() const { return std::tie(number, step, rank, cause, outcome); }
};

}  // namespace stepwatch
