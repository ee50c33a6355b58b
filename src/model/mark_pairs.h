#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "model/profile.h"

namespace stepwatch {

struct PairedMarks {
  /// One range named X for each `X_start` and `X_stop`, in the order of the stop marks. It has the
  /// start mark's domain. Its framework and marker times can be negative.
  std::vector<Range> ranges;
  /// Every mark that is not part of a pair, in time order.
  std::vector<Mark> unpaired;
};

/// Matches `X_start` with `X_stop` on each thread, innermost first. Adds the names X to `names`.
PairedMarks pair_marks(std::vector<Mark> marks, StringPool& names);

/// Moves the batch's pairs to its ranges, and leaves it the other marks. A negative time between
/// a pair is counted, and becomes unknown.
void resolve_pairs(Batch& batch, StringPool& names, Warnings& warnings);

/// Whether a mark of this name expects a partner.
bool is_pair_half(std::string_view name);
// Of such a name: whether it is the start, and its X.
bool opens_pair(std::string_view name);
std::string_view name_of_pair(std::string_view name);

}  // namespace stepwatch
