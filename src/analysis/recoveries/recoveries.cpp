#include "analysis/recoveries/recoveries.h"

#include <algorithm>
#include <set>

#include "base/sort_rows.h"
#include "table/make_table.h"

namespace stepwatch {

void keep_each_once(std::vector<Recovery>& recoveries) {
  sort_rows(recoveries, std::greater(), &Recovery::cost);
  sort_rows(recoveries, {}, &Recovery::key);
  recoveries.erase(std::ranges::unique(recoveries, {}, &Recovery::key).begin(), recoveries.end());
  // Only the survivors on its own host know which rank was lost.
  std::set<std::int64_t> named;
  for (const Recovery& one : recoveries) {
    if (one.rank) named.insert(one.number);
  }
  std::erase_if(recoveries,
                [&](const Recovery& one) { return !one.rank && named.contains(one.number); });
}

Table recoveries_table(const std::vector<Recovery>& recoveries) {
  return make_table(
      "recoveries", "A rank's fault under [the guard](repair.md); the latest 32 of each process.",
      recoveries, column("step", &Recovery::step, "The step in which it struck."),
      column("rank", &Recovery::rank, "The rank; null if the guard could not tell which it was."),
      column("cause", &Recovery::cause, "What the fault was."),
      column("outcome", &Recovery::outcome, "What the guard did about it."),
      column("reason", unless_empty(&Recovery::reason), "Why it was not repaired in place."),
      column("cost_ns", &Recovery::cost, Unit::kDuration, "How long the recovery took."),
      column("bytes", &Recovery::bytes, Unit::kBytes,
             "How much was copied from peers or from the mirror."));
}

}  // namespace stepwatch
