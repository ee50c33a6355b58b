#pragma once

#include <cstdint>
#include <optional>

#include "format/recording.h"

/// The steps of the process. They are counted at every level, so that ranks which are switched off
/// and on at slightly different moments still agree on the numbers.
namespace stepwatch::recorder::steps {

struct Boundary {
  bool begins_step = true;
  recording::StepEnd end = recording::StepEnd::kFinished;
  /// Of the step that begins; by default the next.
  std::optional<std::int64_t> number;
  /// By default, now.
  std::optional<recording::Ticks> time;
};

void pass(const Boundary& boundary) noexcept;

/// Says that the level went off at `time`, which leaves the step unfinished.
void interrupt(recording::Ticks time) noexcept;

/// For as many steps, from the next that begins.
void ask_for_detail(std::int64_t count) noexcept;
bool is_detailed() noexcept;

std::int64_t latest_number() noexcept;
/// The lane of the thread that began the latest step.
std::uint32_t latest_lane() noexcept;
void count_from_zero() noexcept;

}  // namespace stepwatch::recorder::steps
