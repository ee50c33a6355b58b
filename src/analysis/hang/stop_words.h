#pragma once

#include <span>
#include <string>
#include <vector>

#include "analysis/hang/standing.h"

/// The phrases that the accounts of a hang and of a crash share.
namespace stepwatch {

/// "rank 3", "ranks 0-2", "9,999 ranks (0-6,8-9999)".
std::string name_ranks(const std::vector<Rank>& ranks);
/// The same to begin a sentence with.
std::string ranks_as_subject(const std::vector<Rank>& ranks);

/// Whether it is the job's own code, and not that of Python or of an installed package.
bool is_own_code(const StackFrame& frame);
/// "train.py:7 in main"
std::string describe_frame(const StackFrame& frame);

/// " on host n1 in `forward` at step 10 (train.py:7 in main)", as far as it is known and the same
/// for all.
std::string whereabouts(std::span<const Standing* const> ranks);

}  // namespace stepwatch
