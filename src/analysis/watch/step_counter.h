#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "model/profile.h"

namespace stepwatch {

/// Gives the steps of a live job numbers that always rise, and that its ranks agree on. They are
/// the job's own until one fails to rise, as in a loop that counts each epoch from 0.
///
/// Steps are passed in the order of time.
class StepCounter {
 public:
  /// Renumbers the latest steps of the one rank that sets the count for this window.
  void lead(std::span<Step> steps);
  /// Renumbers those of another rank. Returns false if it has none of the leader's latest.
  bool follow(std::span<Step> steps) const;

  /// Turns counts into the job's own numbers, if those have risen ever since the first of them.
  void restore(std::vector<StepId>& counts) const;

 private:
  struct Landmark {
    StepId number = 0;
    bool is_repeat = false;
    Nanos start = 0;
    StepId count = 0;
  };

  /// The leader's latest steps.
  std::vector<Landmark> landmarks_;
  /// Since this count, it has been above the job's numbers by `lead_`.
  StepId rising_since_ = 0;
  StepId lead_ = 0;
};

}  // namespace stepwatch
