#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <vector>

#include "analysis/memory/memory_curves.h"
#include "export/perfetto/lanes.h"
#include "helpers/random.h"

namespace stepwatch {
namespace {

bool nest_or_are_apart(Interval a, Interval b) {
  return a.contains(b) || b.contains(a) || a.end <= b.start || b.end <= a.start;
}

TEST(Lanes, SpansOfOneLaneNestInWhateverOrderTheyCome) {
  Random random(1);
  for (int round = 0; round < 200; ++round) {
    Lanes lanes;
    std::map<std::size_t, std::vector<Interval>> placed;
    for (int i = 0; i < 30; ++i) {
      const Interval span = random.interval();
      std::vector<Interval>& lane = placed[lanes.place(span)];
      for (const Interval other : lane) ASSERT_TRUE(nest_or_are_apart(span, other));
      lane.push_back(span);
    }
  }
}

TEST(Lanes, ARangeAroundMoreChildrenThanAreRememberedStaysWithThem) {
  constexpr Nanos kChildren = 100'000;
  Lanes lanes;
  for (Nanos i = 0; i < kChildren; ++i) ASSERT_EQ(lanes.place({2 * i, 2 * i + 2}), 0);
  EXPECT_EQ(lanes.place({1, 2 * kChildren}), 1);
  EXPECT_EQ(lanes.place({0, 2 * kChildren}), 0);
}

TEST(MemoryCurves, AFewHundredPointsKeepThePeakTheLowAndTheEnd) {
  Random random(2);
  Profile profile;
  MemoryEvent level{.domain = profile.names.intern("default")};
  MemoryCurves curves;
  for (int i = 0; i < 50'000; ++i) {
    level.time += random.below(1000);
    level.bytes = i == 123 ? 5000 : 1000 + random.below(1000);
    if (i == 45'678) level.bytes = 1;
    curves.add(level);
  }
  const std::vector<MemoryCurve::Point> points = curves.finish(profile, level.time).at(0).points;
  EXPECT_LT(points.size(), 500);
  EXPECT_TRUE(std::ranges::is_sorted(points, {}, &MemoryCurve::Point::time));
  const auto [low, peak] = std::ranges::minmax(points, {}, &MemoryCurve::Point::bytes);
  EXPECT_EQ(low.bytes, 1);
  EXPECT_EQ(peak.bytes, 5000);
  EXPECT_EQ(points.back().bytes, level.bytes);
}

}  // namespace
}  // namespace stepwatch
