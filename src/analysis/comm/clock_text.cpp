#include "analysis/comm/clock_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>

#include "base/selection.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "base/units.h"

namespace stepwatch {

std::string name_of(const ClockOffset& clock) {
  const std::string ranks =
      fmt::format("rank{} {}", clock.ranks.size() > 1 ? "s" : "", format_ids(clock.ranks, 4));
  return clock.host.empty() ? ranks : fmt::format("{} ({})", clock.host, ranks);
}

std::vector<std::string> describe_clocks(std::span<const ClockOffset> clocks) {
  constexpr std::size_t kMostLines = 10;
  std::vector<const ClockOffset*> moved;
  std::size_t agreeing = 0;
  Nanos scatter = 0;
  for (const ClockOffset& clock : clocks) {
    if (clock.ahead.value_or(0) != 0) {
      moved.push_back(&clock);
    } else if (clock.collectives > 0) {
      ++agreeing;
      scatter = std::max(scatter, clock.scatter);
    }
  }
  if (moved.empty() && agreeing == 0) return {};
  const auto distance = [](const ClockOffset* clock) { return std::abs(clock->ahead.value_or(0)); };
  sort_rows(moved, std::greater{}, distance);
  std::vector<std::string> lines = {fmt::format(
      "Clocks are set to that of {}, by the ends of shared collectives:", name_of(clocks.front()))};
  for (const ClockOffset* clock : std::span(moved).first(std::min(moved.size(), kMostLines))) {
    lines.push_back(fmt::format("  {} was {} {} (scatter {} over {})", name_of(*clock),
                                format_duration(static_cast<double>(distance(clock))),
                                clock->ahead < 0 ? "behind" : "ahead",
                                format_duration(static_cast<double>(clock->scatter), 2),
                                counted(clock->collectives, "collective")));
  }
  if (moved.size() > kMostLines) {
    lines.push_back(
        fmt::format("  and {} more, by smaller offsets; the file's first line lists all",
                    moved.size() - kMostLines));
  }
  if (agreeing > 0) {
    lines.push_back(
        fmt::format("  {} left alone, as no offset stands out from a scatter of up to {}",
                    counted(agreeing, "clock"), format_duration(static_cast<double>(scatter), 2)));
  }
  return lines;
}

}  // namespace stepwatch
