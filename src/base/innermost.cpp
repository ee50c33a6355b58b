#include "base/innermost.h"

#include <numeric>
#include <tuple>

namespace stepwatch {

Innermost::Innermost(std::span<const Interval> spans) {
  std::vector<std::uint32_t> order(spans.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {},
                    [&](std::uint32_t i) { return std::tuple(spans[i].start, -spans[i].end, i); });
  std::vector<std::uint32_t> open;
  const auto close_until = [&](Nanos time) {
    while (!open.empty() && spans[open.back()].end <= time) {
      const Nanos end = spans[open.back()].end;
      while (!open.empty() && spans[open.back()].end <= end) open.pop_back();
      changes_.push_back({end, open.empty() ? Index() : open.back()});
    }
  };
  for (const std::uint32_t i : order) {
    close_until(spans[i].start);
    open.push_back(i);
    changes_.push_back({spans[i].start, i});
  }
  close_until(kMaxTime);
}

}  // namespace stepwatch
