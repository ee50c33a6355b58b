#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "analysis/findings/verdict.h"

/// A long run is judged one stretch of steps at a time. Here the findings of its stretches become
/// those of the run.
///
/// Sightings of one cause are added up, and what they would gain is spread over all steps, also
/// those of the stretches that did not show it. So the chance finding of one stretch in a thousand
/// is dropped. Only a cause that lasts until the end is measured from its start.
namespace stepwatch {

/// What the verdicts on a run's stretches have found.
struct History {
  struct OfStretch {
    /// Its part of `pace`, which is empty if no cause could have been seen in it.
    std::size_t first = 0;
    std::size_t count = 0;
    /// How many steps could have shown a bound.
    std::size_t outlined = 0;
  };
  struct Sighting {
    std::size_t stretch = 0;
    Finding finding;
  };

  /// Those that were judged.
  std::vector<Rank> ranks;
  std::vector<OfStretch> stretches;
  std::vector<StepPace> pace;
  std::vector<Sighting> sightings;
  /// Findings that are of the whole run already.
  std::vector<Finding> overall;

  void add(std::vector<Finding> findings, std::span<const StepPace> more, std::size_t outlined);
  std::span<const StepPace> pace_of(std::size_t stretch) const {
    return std::span(pace).subspan(stretches[stretch].first, stretches[stretch].count);
  }
};

/// In no order.
std::vector<Finding> join_findings(History history);

}  // namespace stepwatch
