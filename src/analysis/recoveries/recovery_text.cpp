#include "analysis/recoveries/recovery_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/units.h"

namespace stepwatch {

void add_recoveries(TextDocument& document, std::span<const Recovery> recoveries, std::size_t top) {
  if (recoveries.empty()) return;
  // Victims that are repaired together hold the job up once.
  std::map<std::int64_t, Nanos> costs;
  for (const Recovery& one : recoveries) costs[one.number] = std::max(costs[one.number], one.cost);
  double total = 0;
  for (const auto& entry : costs) total += static_cast<double>(entry.second);

  Grid grid({{"fault"},
             {"rank"},
             {"step"},
             {"outcome", 0, true},
             {"reason", 1, true},
             {"cost"},
             {"copied", 2}});
  for (const Recovery& one : recoveries.last(std::min(top, recoveries.size()))) {
    grid.add_row({one.cause, one.rank ? std::to_string(*one.rank) : "", std::to_string(one.step),
                  one.outcome, one.reason, format_duration(static_cast<double>(one.cost), 3),
                  one.bytes > 0 ? format_bytes(static_cast<double>(one.bytes)) : ""});
  }
  const std::string part =
      recoveries.size() > top ? fmt::format("last {} of {}, ", top, recoveries.size()) : "";
  document.add_section("Recoveries", fmt::format("{}{} in all", part, format_duration(total, 3)),
                       grid);
}

}  // namespace stepwatch
