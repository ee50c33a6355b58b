#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "analysis/comm/collective.h"
#include "base/selection.h"
#include "model/sink.h"

namespace stepwatch {

/// What must be known of every capture before the first can be written.
struct Outline {
  std::vector<CollectiveKind> kinds;
  std::vector<DeclaredGroup> groups;
  /// By the host's clock.
  Collectives collectives;
  /// Those that are selected.
  std::vector<StepId> steps;
  /// Of its first event, by the host's clock. Empty if nothing is selected.
  std::optional<Nanos> start;
};

std::unique_ptr<EventSink> make_outline(Profile& profile, const Selection& steps,
                                        ResultSink<Outline> on_outline);

}  // namespace stepwatch
