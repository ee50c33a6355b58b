#include "analysis/comm/absent_rank.h"

#include <fmt/format.h>

#include "base/selection.h"
#include "base/units.h"

namespace stepwatch {

std::string put_in_words(const AbsentRank& absent) {
  const bool is_one = absent.waiting.size() == 1;
  return fmt::format("{} {} {}{} ({:.0f}%) for rank {}", numbered("rank", absent.waiting),
                     is_one ? "waits" : "wait up to",
                     format_duration(static_cast<double>(absent.wait), 2),
                     absent.is_per_step ? " a step" : "", 100 * absent.share_of_time, absent.rank);
}

}  // namespace stepwatch
