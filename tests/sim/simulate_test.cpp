#include "sim/simulate.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <map>
#include <set>

namespace stepwatch::sim {
namespace {

/// Leaves only the layers, which take 2 ms forward and 4 ms backward.
Scenario without_overheads(Scenario job) {
  job.optimizer = job.small_kernel = job.kernel_gap = job.launch = job.loading = job.latency = 0;
  job.layer_bytes = job.activation_bytes = 0;
  return job;
}

/// Each kernel is rounded to a nanosecond.
void expect_milliseconds(Nanos time, double expected) {
  EXPECT_NEAR(static_cast<double>(time) / kMillisecond, expected, 0.001);
}

TEST(Simulator, PipelineTakesItsMicrobatchesAndItsBubble) {
  for (const Layout layout : {Layout::kGPipe, Layout::kOneFOneB}) {
    const Scenario job{.layout = layout, .stages = 4, .microbatches = 8, .layers = 1};
    expect_milliseconds(truth_of(without_overheads(job)).step, (8 + 4 - 1) * 6);
  }
}

TEST(Simulator, InterleavingLeavesTheBubbleOfOneChunk) {
  const Scenario job{
      .layout = Layout::kInterleaved, .stages = 4, .chunks = 2, .microbatches = 8, .layers = 1};
  expect_milliseconds(truth_of(without_overheads(job)).step, (8 * 2 + 4 - 1) * 6);
}

TEST(Simulator, OnlyTheLastBucketIsExposed) {
  Scenario job = without_overheads({});
  job.layer_bytes = 150'000'000;
  expect_milliseconds(truth_of(job).step, 4 * 6 + 1);
  job.overlaps_gradients = false;
  expect_milliseconds(truth_of(job).step, 4 * 6 + 4);
}

TEST(Simulator, LateRankCostsItsDelayUnlessItsHostRunsAhead) {
  Scenario job{.replicas = 4,
               .fault = {.type = FaultType::kSlowLoader, .ranks = {2}, .delay = 3 * kMillisecond}};
  const Truth truth = truth_of(job);
  EXPECT_EQ(truth.kind, "slow_rank");
  EXPECT_EQ(truth.range, "data");
  expect_milliseconds(truth.gain, 3);
  job.sync_every = 5;
  expect_milliseconds(truth_of(job).gain, 3.0 / 5);
}

TEST(Simulator, TwinOfSlowStageHasTheSameWork) {
  const Truth truth = truth_of(
      without_overheads({.layout = Layout::kGPipe,
                         .stages = 2,
                         .microbatches = 4,
                         .layers = 1,
                         .fault = {.type = FaultType::kSlowStage, .stage = 1, .extra_layers = 1}}));
  EXPECT_EQ(truth.ranks, (std::vector<Rank>{2, 3}));
  expect_milliseconds(truth.step, 6 + 4 * 12);
  expect_milliseconds(truth.step - truth.gain, (4 + 2 - 1) * 9);
}

TEST(Simulator, GainCountsFromTheFirstStepOfTheFault) {
  const Fault fault{.type = FaultType::kSlowdown, .factor = 1.5, .first_step = 6};
  expect_milliseconds(truth_of(without_overheads({.fault = fault})).gain, 12);
}

TEST(Simulator, TwinHasTheSameNoise) {
  Scenario job = draw(1, 0, 8);
  job.fault = {.type = FaultType::kSlowDevice, .ranks = {1}, .factor = 1};
  EXPECT_EQ(truth_of(job).gain, 0);
}

TEST(Simulator, SendsAndReceivesAgreeOnTheirSizes) {
  const sim::Run run = simulate({.layout = Layout::kInterleaved,
                                 .stages = 4,
                                 .chunks = 3,
                                 .microbatches = 8,
                                 .layers = 1,
                                 .steps = 2,
                                 .fault = {.type = FaultType::kSequenceLengths, .factor = 3}});
  std::map<Operation, std::map<std::pair<Rank, Rank>, std::vector<std::int64_t>>> sizes;
  for (const RankTrace& trace : run.ranks) {
    for (const Message& message : trace.messages) {
      std::pair ends(trace.rank, message.peer.value_or(0));
      if (message.operation == Operation::kReceive) std::swap(ends.first, ends.second);
      sizes[message.operation][ends].push_back(message.bytes_in);
    }
  }
  EXPECT_EQ(sizes[Operation::kSend], sizes[Operation::kReceive]);
}

TEST(Simulator, DrawnJobsOfEveryKindComeToTheirEnd) {
  std::set<std::string> kinds;
  for (int number = 0; number < 30; ++number) {
    const Scenario job = draw(1, number, 8);
    const Truth truth = truth_of(job);
    EXPECT_EQ(truth.gain > 0, number % 3 != 0) << describe(job);
    kinds.insert(truth.kind);
  }
  EXPECT_EQ(kinds.size(), 8U);
}

TEST(Simulator, PushesAProfileForEachCapturedRank) {
  const Scenario job{.layout = Layout::kTensor, .tensor = 2, .steps = 3, .missing = {1}};
  std::vector<Rank> ranks;
  const auto sink = [&](Profile& profile) -> std::unique_ptr<EventSink> {
    ranks.push_back(profile.origin.rank.value_or(-1));
    EXPECT_EQ(profile.steps.size(), 3U);
    EXPECT_EQ(profile.host_waits.size(), 3U);
    // Four all-reduces and a bucket for each layer, and the norm.
    EXPECT_EQ(profile.task_collectives.size(), 3U * (4 * 5 + 1));
    return nullptr;
  };
  Warnings warnings;
  push(simulate(job), {Part::kActivity}, sink, warnings);
  EXPECT_EQ(ranks, (std::vector<Rank>{0, 2, 3}));
  EXPECT_TRUE(warnings.list().empty());
}

}  // namespace
}  // namespace stepwatch::sim
