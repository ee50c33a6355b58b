#include <gtest/gtest.h>

#include <algorithm>
#include <string>
#include <tuple>

#include "analysis/ranges/device_time.h"
#include "helpers/random.h"
#include "model/mark_pairs.h"
#include "model/nesting.h"
#include "model/step_index.h"

namespace stepwatch {
namespace {

TEST(MarkPairs, InnermostFirstOnEachThread) {
  StringPool names;
  const auto mark = [&](const char* name, ThreadIndex thread, Nanos time) {
    return Mark{.label = {.name = names.intern(name), .thread = thread}, .host = time};
  };
  const PairedMarks paired =
      pair_marks({mark("a_stop", 0, 9), mark("a_start", 0, 1), mark("a_start", 0, 2),
                  mark("a_start", 1, 3), mark("a_stop", 0, 4), mark("b_stop", 0, 5)},
                 names);
  ASSERT_EQ(paired.ranges.size(), 2U);
  EXPECT_EQ(names[paired.ranges[0].label.name], "a");
  EXPECT_EQ(paired.ranges[0].host, (Interval{2, 4}));
  EXPECT_EQ(paired.ranges[1].host, (Interval{1, 9}));
  ASSERT_EQ(paired.unpaired.size(), 2U);
  EXPECT_EQ(paired.unpaired[0].host, 3);
  EXPECT_TRUE(opens_pair(names[paired.unpaired[0].label.name]));
  EXPECT_FALSE(opens_pair(names[paired.unpaired[1].label.name]));
}

TEST(MarkPairs, EqualSearchingBackwardsForEachStop) {
  Random random(3);
  for (int round = 0; round < 500; ++round) {
    StringPool names;
    std::vector<Mark> marks;
    std::vector<std::tuple<std::string, ThreadIndex, Nanos>> started;
    std::vector<Interval> expected;
    for (Nanos time = 0; time < 20; ++time) {
      const std::string name = random.below(2) == 0 ? "a" : "a_start";
      const auto thread = static_cast<ThreadIndex>(random.below(2));
      const bool starts = random.below(2) == 0;
      marks.insert(
          marks.begin() + random.below(marks.size() + 1),
          {.label = {.name = names.intern(name + (starts ? "_start" : "_stop")), .thread = thread},
           .host = time});
      const auto match =
          std::ranges::find_if(started.rbegin(), started.rend(), [&](const auto& start) {
            return std::get<0>(start) == name && std::get<1>(start) == thread;
          });
      if (starts) {
        started.emplace_back(name, thread, time);
      } else if (match != started.rend()) {
        expected.push_back({std::get<2>(*match), time});
        started.erase(std::next(match).base());
      }
    }
    const PairedMarks paired = pair_marks(marks, names);
    std::vector<Interval> found;
    found.reserve(paired.ranges.size());
    for (const Range& range : paired.ranges) found.push_back(range.host);
    ASSERT_EQ(found, expected);
    const auto opens = [&](const Mark& mark) { return opens_pair(names[mark.label.name]); };
    ASSERT_EQ(std::ranges::count_if(paired.unpaired, opens), std::ssize(started));
    ASSERT_EQ(paired.unpaired.size() + 2 * found.size(), marks.size());
  }
}

TEST(Nesting, IsPerThreadAndSurvivesEqualBounds) {
  const std::vector<Range> ranges = {{.host = {0, 10}},
                                     {.host = {0, 10}},
                                     {.label = {.thread = 1}, .host = {2, 3}},
                                     {.host = {4, 6}},
                                     {.host = {5, 8}}};
  const Nesting nesting = nest(ranges);
  constexpr auto kNone = Nesting::kNoParent;
  EXPECT_EQ(nesting.parent, (std::vector<std::uint32_t>{kNone, 0, kNone, 1, 1}));
  EXPECT_EQ(self_times(ranges, nesting), (std::vector<Nanos>{0, 6, 1, 2, 3}));
}

TEST(Nesting, SelfTimeIsWhatChildrenLeaveUncovered) {
  Random random(4);
  for (int round = 0; round < 300; ++round) {
    std::vector<Range> ranges(12);
    for (Range& range : ranges) range.host = random.interval();
    const Nesting nesting = nest(ranges);
    const std::vector<Nanos> self = self_times(ranges, nesting);
    for (std::size_t i = 0; i < ranges.size(); ++i) {
      std::vector<Interval> children;
      for (std::size_t j = 0; j < ranges.size(); ++j) {
        if (nesting.parent[j] == i) children.push_back(ranges[j].host);
        const bool is_inside =
            ranges[i].host != ranges[j].host && ranges[i].host.contains(ranges[j].host);
        ASSERT_FALSE(is_inside && nesting.parent[j] == Nesting::kNoParent);
      }
      ASSERT_EQ(self[i], ranges[i].host.length() - count_covered(children));
    }
  }
}

TEST(StepIndex, ASharedBoundBelongsToTheLaterStepExceptForMsprof) {
  const std::vector<Step> steps = {{2, {10, 20}}, {1, {0, 10}}, {3, {30, 60}}, {4, {40, 50}}};
  const StepIndex index(steps);
  EXPECT_EQ(index.id_at(10), 2);
  EXPECT_EQ(index.first_touching(10)->id, 1);
  EXPECT_EQ(index.id_at(20), std::nullopt);
  EXPECT_EQ(index.first_touching(25), nullptr);
  EXPECT_EQ(index.id_at(45), 4);
  EXPECT_EQ(index.id_at(55), 3);
}

TEST(LaunchedTasks, BusyTimeEqualsCounting) {
  Random random(5);
  for (int round = 0; round < 500; ++round) {
    Profile profile;
    profile.threads = {{1, 1}, {1, 2, true}, {1, 3}};
    const Interval range = random.interval();
    const bool one_stream = round % 2 == 0;
    std::vector<Interval> inside;
    for (LaunchIndex i = 0; i < 10; ++i) {
      const Nanos slot = Nanos{10} * i;
      const Nanos time = one_stream ? slot : random.below(100);
      const Interval device =
          one_stream ? Interval{slot, slot + random.below(11)} : random.interval();
      const auto thread = static_cast<ThreadIndex>(random.below(3));
      profile.launch_sites.push_back({time, thread});
      profile.tasks.push_back({.device = device, .launch = i});
      if (range.contains(time) && thread != 2) inside.push_back(device);
    }
    const auto found = LaunchedTasks(profile, StepIndex({})).launched_in(0, range);
    ASSERT_EQ(found.has_value(), !inside.empty());
    std::optional<Interval> extent;
    for (const Interval& task : inside) extent = hull(extent, task);
    ASSERT_EQ(found.value_or(DeviceTime{}).busy, count_covered(inside));
    ASSERT_EQ(found.value_or(DeviceTime{}).extent.length(), extent.value_or(Interval{}).length());
  }
}

}  // namespace
}  // namespace stepwatch
