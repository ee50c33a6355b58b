#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <optional>
#include <vector>

#include "compat/msprof/recipe.h"

namespace stepwatch::msprof {

/// The framework, CANN and device layers, in the order of the tables and columns.
constexpr std::size_t kLayers = 3;
constexpr std::size_t kCannLayer = 1;

/// The step of a span that none contains, until the steps of all ranks are known.
constexpr StepId kOutsideSteps = std::numeric_limits<StepId>::min();

/// A range or a pair of marks.
struct Span {
  /// With its path, in the current form, but without the number of the repeat.
  NameId name{};
  /// Counts the spans of this name in the step, if there are several.
  std::optional<std::uint32_t> repeat;
  bool is_last_repeat = true;
  StepId step = 0;
  std::array<std::optional<Nanos>, kLayers> durations;
};

struct RankSpans {
  StringPool names;
  /// Pairs of marks in the order of their stops, then ranges in the order of their starts.
  std::vector<Span> spans;
  bool has_step_zero = false;
};

RankSpans find_spans(const Profile& profile, const Batch& events, StepBounds window,
                     const Options& options, Warnings& warnings);

}  // namespace stepwatch::msprof
