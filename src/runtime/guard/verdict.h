#pragma once

#include <cstdint>
#include <optional>

#include "runtime/guard/fault.h"

namespace stepwatch::guard {

/// The latest start and the latest end of an optimizer update. While one runs, its start is later.
struct Update {
  std::optional<Micros> start;
  std::optional<Micros> end;
};

enum class Age : std::uint8_t {
  /// No update has used gradients that the error could have reached.
  kFresh,
  /// It may have reached every replica through the gradients.
  kStale,
  kUnknown,
};

/// MindIO's rule, edges included. A time of 0 is unknown.
constexpr Age age_of(std::optional<Micros> error, const Update& update) {
  const Micros time = error.value_or(0);
  const Micros start = update.start.value_or(0);
  const Micros end = update.end.value_or(0);
  if (time == 0 || start == 0 || end == 0) return Age::kUnknown;
  return time > start && time != end ? Age::kFresh : Age::kStale;
}

}  // namespace stepwatch::guard
