#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <ranges>

#include "analysis/watch/outlook.h"
#include "analysis/watch/step_counter.h"
#include "base/selection.h"
#include "base/text.h"
#include "sim/watching.h"
#include "table/statistics.h"

namespace stepwatch::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Scenario watched(Fault fault, int steps, int replicas = 4, int stages = 1) {
  return {.layout = stages > 1 ? Layout::kOneFOneB : Layout::kDdp,
          .replicas = replicas,
          .stages = stages,
          .microbatches = stages,
          .layers = 1,
          .steps = steps,
          .noise = {.jitter = 0.01, .device_spread = 0.003},
          .fault = std::move(fault),
          .seed = 1};
}

Watching watching_of(std::initializer_list<Scenario> parts) {
  Watching watching;
  for (const Scenario& part : parts) watching.add(part);
  return watching;
}

std::vector<std::string> in_brief(std::span<const Alert> alerts) {
  std::vector<std::string> lines;
  for (const auto& [state, finding, step, time] : alerts)
    lines.push_back(
        fmt::format("{} {} {}", name_of(state), name_of(finding.kind), format_ids(finding.ranks)));
  return lines;
}

std::vector<std::string> alerts_of(std::initializer_list<Scenario> parts) {
  return in_brief(watching_of(parts).alerts());
}

std::vector<int> steps_from_to(int first, int last) {
  std::vector<int> steps(last - first + 1);
  std::iota(steps.begin(), steps.end(), first);
  return steps;
}

TEST(Watch, ARankThatTurnsSlowIsRaisedWithinFifteenStepsAndClearedWhenItRecovers) {
  const Watching watching = watching_of({watched(
      {.type = FaultType::kSlowDevice, .ranks = {2}, .factor = 1.2, .steps = steps_from_to(20, 45)},
      66)});
  ASSERT_THAT(in_brief(watching.alerts()),
              ElementsAre("raised slow_rank 2", "cleared slow_rank 2"));
  EXPECT_LE(watching.alerts().front().step, 20 + 15);
  EXPECT_GT(watching.alerts().back().step, 45);
}

TEST(Watch, AFewSlowStepsRaiseNothing) {
  EXPECT_THAT(alerts_of({watched({.type = FaultType::kSlowDevice,
                                  .ranks = {2},
                                  .factor = 2,
                                  .steps = steps_from_to(12, 17)},
                                 36)}),
              IsEmpty());
}

TEST(Watch, ARankWithoutAPeerIsHeldAgainstItsOwnPast) {
  const Watching watching = watching_of({watched(
      {.type = FaultType::kSlowDevice, .ranks = {1}, .factor = 1.4, .first_step = 24}, 39, 1, 3)});
  ASSERT_THAT(in_brief(watching.alerts()), ElementsAre("raised slow_rank 1"));
  EXPECT_THAT(put_in_words(watching.alerts().front().finding).claim,
              testing::MatchesRegex("Rank 1 is slower than it was.* from step 24 on.* 1.4x .*"));
}

TEST(Watch, ASlowdownStaysRaisedAfterItsOnsetHasLeftTheWindow) {
  const Fault slowdown{.type = FaultType::kSlowdown, .factor = 1.3, .first_step = 21};
  for (const int ranks : {1, 2}) {
    const Watching watching = watching_of({watched(slowdown, 105, ranks)});
    EXPECT_THAT(in_brief(watching.alerts()), ElementsAre("raised slowdown ")) << ranks;
    EXPECT_EQ(watching.monitor().book().raised().at(0).steps.front(), 21);
  }
}

TEST(Watch, ASlowdownThatCreepsIsSeen) {
  Scenario job = watched({}, 24, 2);
  Watching watching;
  for (int part = 0; part < 8; ++part) {
    watching.add(job);
    job.steps = static_cast<int>(kWindowSteps) + 6;
    job.forward = scaled(job.forward, 1.03);
  }
  EXPECT_THAT(in_brief(watching.alerts()), ElementsAre("raised slowdown "));
}

TEST(Watch, CheckpointsFurtherApartThanAWindowAreOneAlertAtTheirTrueCost) {
  const Watching watching = watching_of({watched({.type = FaultType::kCheckpoint,
                                                  .ranks = {0},
                                                  .delay = 140 * kMillisecond,
                                                  .range = "checkpoint",
                                                  .steps = {10, 80}},
                                                 99, 2)});
  ASSERT_THAT(in_brief(watching.alerts()), ElementsAre("raised periodic 0"));
  EXPECT_THAT(watching.alerts().front().finding.gain.per_step,
              testing::Optional(testing::AllOf(testing::Gt(1'700'000), testing::Lt(2'300'000))));
}

TEST(Watch, TheOtherKindsAreRaisedToo) {
  using enum FaultType;
  EXPECT_THAT(alerts_of({watched({.type = kSlowStage, .stage = 1, .extra_layers = 1}, 24, 2, 3)}),
              ElementsAre(testing::StartsWith("raised slow_stage")));
  EXPECT_THAT(alerts_of({watched({.type = kSequenceLengths, .factor = 3}, 27)}),
              ElementsAre("raised imbalance "));
  EXPECT_THAT(alerts_of({watched({.type = kSlowLink, .ranks = {0, 1}, .factor = 20}, 24, 2, 4)}),
              ElementsAre("raised slow_link 0-1"));
  EXPECT_THAT(alerts_of({watched({.type = kStall,
                                  .ranks = {0, 1, 3},
                                  .delay = 20 * kMillisecond,
                                  .range = "gc",
                                  .steps = {6, 11, 19}},
                                 27)}),
              ElementsAre("raised stall 0-1,3"));
}

TEST(Watch, ACheckpointAmongChancePausesMakesNoSlowRank) {
  Window window{.lengths = std::vector(60, 1e6)};
  AlertBook book;
  for (StepId first = 0; first < 600; first += 60) {
    window.steps.resize(60);
    std::iota(window.steps.begin(), window.steps.end(), first);
    const Finding finding{.ranks = {0},
                          .pattern = Finding::Pattern::kSomeSteps,
                          .steps = {first + 3, first + 10, first + 31, first + 44, first + 58},
                          .gain = {200'000, 0.2},
                          .rounds = 60};
    book.take({&finding, 1}, window);
  }
  EXPECT_THAT(in_brief(book.take_news()), ElementsAre("raised stall 0"));
}

TEST(Watch, AStopIsRaisedAgainOnlyForAnotherRoot) {
  const auto crash_of = [](std::vector<Rank> ranks) {
    return Finding{.kind = Finding::Kind::kCrash, .ranks = std::move(ranks)};
  };
  AlertBook book;
  for (const Finding& stop :
       {crash_of({}), crash_of({}), crash_of({3}), crash_of({1, 3}), crash_of({})})
    book.take_stop(stop);
  book.take_stop(std::nullopt);
  EXPECT_THAT(in_brief(book.take_news()),
              ElementsAre("raised crash ", "cleared crash ", "raised crash 3", "cleared crash 3"));
}

TEST(Watch, TheDeathOfAHungRankIsNews) {
  AlertBook book;
  book.take_stop(Finding{.kind = Finding::Kind::kHang, .ranks = {1}});
  book.take_stop(Finding{.kind = Finding::Kind::kCrash, .ranks = {1}});
  EXPECT_THAT(in_brief(book.take_news()),
              ElementsAre("raised hang 1", "cleared hang 1", "raised crash 1"));
}

TEST(Watch, ASlowRankDoesNotClearASlowdownThatWasThereBefore) {
  Scenario later =
      watched({.type = FaultType::kSlowDevice, .ranks = {2}, .factor = 2, .first_step = 66}, 96);
  later.forward = scaled(later.forward, 1.3);
  EXPECT_THAT(
      alerts_of(
          {watched({.type = FaultType::kSlowdown, .factor = 1.3, .first_step = 21}, 90), later}),
      ElementsAre("raised slowdown ", "raised slow_rank 2"));
}

/// The steps from `first` to before `end`, of a rank whose clock is off by `skew`.
std::vector<Step> numbered_steps(StepId first, StepId end, auto number_of, Nanos skew = 0) {
  std::vector<Step> steps;
  for (StepId i = first; i < end; ++i)
    steps.push_back({.id = number_of(i), .host = {100 * i + skew, 100 * (i + 1) + skew}});
  return steps;
}

TEST(Watch, StepsAreCountedOnWhereTheirNumbersRepeat) {
  for (StepId (*number_of)(StepId) : {+[](StepId i) { return i; }, +[](StepId i) { return i % 10; },
                                      +[](StepId i) { return i / 2; }}) {
    StepCounter counter;
    for (StepId end = 3; end < 100; end += 3) {
      const StepId first = std::max<StepId>(0, end - 20);
      std::vector<Step> leader = numbered_steps(first, end, number_of);
      std::vector<Step> ahead = numbered_steps(first + 1, end + 1, number_of, 130);
      counter.lead(leader);
      ASSERT_TRUE(counter.follow(ahead));
      EXPECT_THAT((std::array{leader.front().id, leader.back().id, ahead.back().id}),
                  ElementsAre(first, end - 1, end));
    }
  }
}

TEST(Watch, AFindingSinceTheLastRollbackHasTheJobsOwnNumbers) {
  StepCounter counter;
  std::vector<Step> steps = numbered_steps(0, 20, [](StepId i) { return i < 10 ? i : i - 3; });
  counter.lead(steps);
  std::vector<StepId> since = {12, 19};
  counter.restore(since);
  EXPECT_THAT(since, ElementsAre(9, 16));
}

Outlook outlook_with_many_alerts(Rank ranks) {
  Outlook outlook{.folder = std::string(300, 'f'), .phase = Outlook::Phase::kRunning, .step = 7};
  outlook.pace = {.step_time = 1'000'000, .lengths = std::deque(400, 1e6)};
  for (Rank rank = 0; rank < ranks; ++rank) {
    outlook.pace.loads.push_back({rank, rank % 2 == 0 ? 0.3 : kUnknown});
    if (rank < 32)
      outlook.raised.push_back(
          {.ranks = {rank}, .host = "\x1b[2J\n", .time = 2, .usual = 1, .peer_count = 1});
  }
  return outlook;
}

TEST(Watch, TheViewFitsAnyTerminal) {
  for (const Rank ranks : {1, 2, 17, 70, 1024}) {
    for (const auto& [width, height] : {std::pair(30UL, 5UL), {80, 24}, {200, 50}}) {
      const std::string view = render_outlook(outlook_with_many_alerts(ranks), {width, height});
      EXPECT_LT(std::ranges::count(view, '\n'), height) << view;
      EXPECT_EQ(to_printable(view, "\n"), view);
      for (const auto line : std::views::split(view, '\n'))
        EXPECT_LT(display_width({line.begin(), line.end()}), width) << view;
    }
  }
}

TEST(Watch, TheSeriesDoNotGrowWithTheJob) {
  const std::string text = render_metrics(outlook_with_many_alerts(10'000));
  EXPECT_LE(std::ranges::count(text, '{'), 54);
  EXPECT_THAT(text, HasSubstr("kind=\"slow_rank\"} 32\n"));
}

}  // namespace
}  // namespace stepwatch::sim
