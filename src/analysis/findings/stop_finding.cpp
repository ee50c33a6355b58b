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
  for (const Standing& rank : ranks) {
    if (std::ranges::binary_search(stop.ranks, rank.rank)) hosts.insert(rank.host);
  }
  if (hosts.size() == 1) finding.host = *hosts.begin();
  return finding;
}

}  // namespace stepwatch
