#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "analysis/findings/finding.h"
#include "table/table.h"

namespace stepwatch {

/// The news that a finding has begun to hold, or has ceased to.
struct Alert {
  enum class State : std::uint8_t { kRaised, kCleared };

  State state = State::kRaised;
  /// As it was when it was raised.
  Finding finding;
  /// The one that the job was in.
  std::optional<StepId> step;
  /// By the watcher's wall clock.
  Nanos time = 0;
};

std::string_view name_of(Alert::State state);

Table alerts_table(std::span<const Alert> alerts);

}  // namespace stepwatch
