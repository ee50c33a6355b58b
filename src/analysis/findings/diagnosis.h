#pragma once

#include <optional>
#include <span>
#include <vector>

#include "analysis/findings/blind_spots.h"
#include "analysis/findings/scene.h"

namespace stepwatch {

struct Diagnosis {
  std::vector<Finding> findings;
  std::vector<Stall> stalls;
  std::vector<BlindSpot> blind_spots;
  std::vector<Rank> wait_untraced;
  std::optional<double> slowdown;
  std::optional<double> replay_error;
  std::vector<StepPace> pace;
};

/// Gathers the leads, and keeps those that a replay confirms. All what-ifs are replayed in one pass
/// over the rounds, and their number does not grow with the ranks.
///
/// Two causes can hide each other, so that neither gains anything alone. Each is therefore also
/// mended last, after all the others.
Diagnosis diagnose(Scene& scene, std::size_t job_ranks);

/// A usual round, the longest, and one in which each of the first findings shows.
std::vector<StepPicture> draw_some_steps(const Scene& scene, std::span<const Finding> findings);

}  // namespace stepwatch
