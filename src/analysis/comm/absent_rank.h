#pragma once

#include <string>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch {

/// A rank that is not in the input, and that the files of others show them waiting for.
struct AbsentRank {
  Rank rank = 0;
  std::vector<Rank> waiting;
  /// Of the one that waits longest for it: per step or, without steps, in all.
  Nanos wait = 0;
  double share_of_time = 0;
  bool is_per_step = true;
};

/// Such as "ranks 0-1 wait up to 97 ms a step (64%) for rank 6".
std::string put_in_words(const AbsentRank& absent);

}  // namespace stepwatch
