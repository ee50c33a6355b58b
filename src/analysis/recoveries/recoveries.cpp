#include "analysis/recoveries/recoveries.h"

#include <algorithm>
#include <set>

namespace stepwatch {

void keep_each_once(std::vector<Recovery>& recoveries) {
  std::ranges::stable_sort(recoveries, std::greater(), &Recovery::cost);
  std::ranges::stable_sort(recoveries, {}, &Recovery::key);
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
  using enum ColumnType;
  return make_table("recoveries",
                    {{"step"},
                     {"rank"},
                     {"cause", kText},
                     {"outcome", kText},
                     {"reason", kText},
                     {"cost_ns"},
                     {"bytes"}},
                    recoveries, [](const Recovery& one, std::vector<Cell>& row) {
                      append(row,
                             {one.step, cell(one.rank), one.cause, one.outcome,
                              one.reason.empty() ? Cell() : Cell(one.reason), one.cost, one.bytes});
                    });
}

}  // namespace stepwatch
