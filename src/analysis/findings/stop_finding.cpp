#include "analysis/findings/stop_finding.h"

#include <algorithm>
#include <set>

namespace stepwatch {

Finding finding_of(const Stop& stop, std::span<const Standing> ranks) {
  Finding finding{.kind = stop.is_crash() ? Finding::Kind::kCrash : Finding::Kind::kHang,
                  .ranks = stop.ranks,
                  .group = stop.call.value_or(Call()).group,
                  .account = {stop.message, "", stop.advice}};
  std::set<std::string> hosts;
  bool has_stack = false;
  for (const Standing& rank : ranks) {
    if (!std::ranges::binary_search(stop.ranks, rank.rank)) continue;
    hosts.insert(rank.host);
    has_stack |= !rank.stack.empty();
  }
  if (has_stack && !stop.is_crash())
    finding.account.advice += " `stepwatch status` prints the stacks.";
  if (hosts.size() == 1) finding.host = *hosts.begin();
  return finding;
}

}  // namespace stepwatch
