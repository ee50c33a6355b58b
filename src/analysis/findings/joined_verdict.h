#pragma once

#include <cstddef>
#include <map>
#include <vector>

#include "analysis/findings/recurrence.h"
#include "analysis/findings/verdict.h"

namespace stepwatch {

/// One verdict on a long run, from those on its stretches. A single verdict stays as it is.
class JoinedVerdict {
 public:
  /// In the order of their steps.
  void add(Verdict verdict);
  Verdict finish() &&;

 private:
  struct Doubt {
    double steps = 0;
    std::size_t last_stretch = 0;
    std::vector<Rank> ranks;
  };

  void fold(Verdict verdict);
  void add_outline(const StepOutline& outline);
  void finish_outline();

  /// Until a second one comes.
  std::optional<Verdict> only_;
  Verdict whole_;
  History history_;
  /// The steps of stretches in which no cause could have been seen.
  std::vector<StepId> blind_steps_;
  std::map<Blindness, Doubt> doubts_;
  std::map<IdlePlace, Nanos> idle_;
  /// That of the stretch which the pictures are of.
  std::optional<double> pictured_slowdown_;
};

}  // namespace stepwatch
