#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <map>

#include "sim/evaluation.h"

namespace stepwatch::sim {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr Noise kUsualNoise{.jitter = 0.01,
                            .device_spread = 0.003,
                            .scatter = 2 * kMicrosecond,
                            .skew = 2000 * kMillisecond,
                            .drift = 1e-5};

Scenario job_of(Layout layout, Fault fault = {}) {
  Scenario job{.layout = layout,
               .replicas = 4,
               .layers = 2,
               .steps = 12,
               .noise = kUsualNoise,
               .fault = std::move(fault),
               .seed = 1};
  if (layout == Layout::kTensor) job.tensor = 2;
  if (layout == Layout::kExpert) job.experts = 2;
  if (layout == Layout::kGPipe || layout == Layout::kOneFOneB || layout == Layout::kInterleaved) {
    job.replicas = 2;
    job.stages = job.microbatches = 4;
    job.chunks = layout == Layout::kInterleaved ? 2 : 1;
  }
  return job;
}

/// Checks that the first finding is the fault, at the gain of the twin, and returns the verdict.
Verdict expect_found(const Scenario& job, Library library = Library::kNccl) {
  const sim::Run run = simulate(job);
  Verdict verdict = summary_of(run, library).verdict;
  const Score result = score(run.truth, verdict);
  EXPECT_TRUE(result.is_right) << describe(job) << ": " << headline_of(verdict);
  EXPECT_FALSE(result.accuses_healthy_rank) << describe(job);
  EXPECT_NEAR(result.gain_error.value_or(0), 0, 0.1) << describe(job);
  return verdict;
}

class EachLayout : public testing::TestWithParam<Layout> {};

INSTANTIATE_TEST_SUITE_P(Findings, EachLayout,
                         testing::Values(Layout::kDdp, Layout::kFsdp, Layout::kTensor,
                                         Layout::kGPipe, Layout::kOneFOneB, Layout::kInterleaved,
                                         Layout::kExpert));

TEST_P(EachLayout, AHealthyJobIsCleared) {
  const Verdict verdict = expect_found(job_of(GetParam()));
  EXPECT_FALSE(verdict.cannot_tell());
  EXPECT_NEAR(verdict.slowdown.value_or(0), 1, 0.03);
  EXPECT_NEAR(verdict.replay_error.value_or(1), 0, 0.01);
}

TEST_P(EachLayout, ASlowDeviceIsNamedWithItsRangeAndNoneThatWaitsForIt) {
  const Verdict verdict = expect_found(
      job_of(GetParam(),
             {.type = FaultType::kSlowDevice, .ranks = {3}, .factor = 3, .range = "attention"}));
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings.front().culprit.value_or(Culprit{}).range.name, "attention");
  EXPECT_EQ(verdict.findings.front().cause, Cause::kDevice);
}

TEST_P(EachLayout, UnevenSequencesAccuseNobody) {
  Scenario job = job_of(GetParam(), {.type = FaultType::kSequenceLengths, .factor = 3});
  const Verdict verdict = summary_of(simulate(job)).verdict;
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings.front().kind, Finding::Kind::kImbalance);
  EXPECT_THAT(verdict.findings.front().ranks, IsEmpty());
}

TEST(Findings, AStageWithMoreLayersIsNoSlowRank) {
  for (const Layout layout : {Layout::kGPipe, Layout::kOneFOneB, Layout::kInterleaved}) {
    const Verdict verdict = expect_found(
        job_of(layout, {.type = FaultType::kSlowStage, .stage = 3, .extra_layers = 2}));
    EXPECT_THAT(headline_of(verdict),
                HasSubstr("Stage 3 (ranks 6-7) has 2.0x the work of the others."));
  }
}

TEST(Findings, PeersAndGroupsAreReadFromTheTimesWhereNoFileNamesThem) {
  Scenario job =
      job_of(Layout::kOneFOneB, {.type = FaultType::kSlowDevice, .ranks = {5}, .factor = 1.5});
  job.metadata = {.has_groups = false, .has_bytes = false, .has_peers = false};
  expect_found(job);
}

TEST(Findings, AscendsNumberedCollectivesGiveTheSame) {
  expect_found(
      job_of(Layout::kOneFOneB, {.type = FaultType::kSlowDevice, .ranks = {5}, .factor = 1.5}),
      Library::kHccl);
}

TEST(Findings, ASlowLinkIsNoSlowRank) {
  const Verdict verdict = expect_found(
      job_of(Layout::kTensor,
             {.type = FaultType::kSlowLink, .ranks = {4, 5}, .factor = 8, .axis = Axis::kTensor}));
  EXPECT_THAT(headline_of(verdict), HasSubstr("The link between ranks 4-5 is slow"));
}

TEST(Findings, ASlowLinkOfAPipelineShowsThoughItsMessagesAreBatchedWithOthers) {
  Scenario job = job_of(
      Layout::kInterleaved,
      {.type = FaultType::kSlowLink, .ranks = {2, 4}, .factor = 10, .axis = Axis::kPipeline});
  job.activation_bytes *= 4;
  expect_found(job);
}

TEST(Findings, AnExpertWithMoreTokensIsOverloadedAndNotSlow) {
  const Verdict verdict = expect_found(
      job_of(Layout::kExpert, {.type = FaultType::kHotExpert, .ranks = {2}, .factor = 1.6}));
  EXPECT_EQ(verdict.findings.at(0).cause, Cause::kMoreWork);
}

TEST(Findings, ARankThatTurnsSlowIsCostedAtWhatItCostsNow) {
  const Verdict verdict = expect_found(job_of(
      Layout::kDdp,
      {.type = FaultType::kSlowLoader, .ranks = {1}, .delay = 5 * kMillisecond, .first_step = 8}));
  EXPECT_THAT(headline_of(verdict), HasSubstr("Rank 1 is slow from step 8 on"));
  EXPECT_EQ(verdict.findings.at(0).cause, Cause::kInput);
}

TEST(Findings, ALateLoaderThatShowsOnlyAfterASynchronisationIsNotPeriodic) {
  Scenario job = job_of(Layout::kDdp,
                        {.type = FaultType::kSlowLoader, .ranks = {1}, .delay = 8 * kMillisecond});
  job.sync_every = 3;
  EXPECT_EQ(expect_found(job).findings.at(0).pattern, Finding::Pattern::kAlways);
}

TEST(Findings, InAJobThatIsBoundByItsHostsTheSlowestByAHairIsNotAccused) {
  Scenario job =
      job_of(Layout::kTensor, {.type = FaultType::kSlowHost, .ranks = {3}, .factor = 1.01});
  job.layers = 8;
  job.forward = 200 * kMicrosecond;
  job.launch = 200 * kMicrosecond;
  job.activation_bytes = 1 << 16;
  const Verdict verdict = summary_of(simulate(job)).verdict;
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_EQ(verdict.findings.front().kind, Finding::Kind::kHostBound);
}

TEST(Findings, TwoSlowRanksThatHideEachOtherAreBothNamed) {
  const Verdict verdict = expect_found(
      job_of(Layout::kDdp, {.type = FaultType::kSlowDevice, .ranks = {0, 2}, .factor = 1.5}));
  EXPECT_TRUE(verdict.findings.at(0).gain.is_hidden);
}

TEST(Findings, CheckpointsOfRankZeroArePeriodicAlsoInAPipelineWithoutReplicas) {
  for (const int replicas : {2, 1}) {
    Scenario job = job_of(Layout::kOneFOneB, {.type = FaultType::kCheckpoint,
                                              .ranks = {0},
                                              .delay = 100 * kMillisecond,
                                              .steps = {3, 7, 11}});
    job.replicas = replicas;
    expect_found(job);
  }
}

TEST(Findings, TwoHostsThatAreSlowAtEachLaunchAreNotTakenToWait) {
  const Scenario job =
      job_of(Layout::kFsdp, {.type = FaultType::kSlowHost, .ranks = {1, 3}, .factor = 80});
  const sim::Run run = simulate(job);
  EXPECT_TRUE(score(run.truth, summary_of(run).verdict).is_right);
}

TEST(Findings, AHostThatStaysBehindAfterItsCheckpointIsNotSlow) {
  Scenario job = job_of(Layout::kTensor, {.type = FaultType::kCheckpoint,
                                          .ranks = {0},
                                          .delay = 40 * kMillisecond,
                                          .steps = {3, 6, 9, 12}});
  job.layers = 5;
  job.forward = 800 * kMicrosecond;
  job.launch = 140 * kMicrosecond;
  job.activation_bytes = 1 << 20;
  job.sync_every = 10;
  const sim::Run run = simulate(job);
  EXPECT_TRUE(score(run.truth, summary_of(run).verdict).is_right);
}

TEST(Findings, PausesThatMoveAreAStall) {
  const Verdict verdict = expect_found(job_of(Layout::kFsdp, {.type = FaultType::kStall,
                                                              .ranks = {1, 3, 0},
                                                              .delay = 20 * kMillisecond,
                                                              .range = "gc",
                                                              .steps = {3, 4, 9}}));
  EXPECT_EQ(verdict.findings.at(0).cause, Cause::kGc);
}

TEST(Findings, AWholeJobThatTurnsSlowHasASlowdown) {
  const Verdict verdict = expect_found(
      job_of(Layout::kFsdp, {.type = FaultType::kSlowdown, .factor = 1.2, .first_step = 7}));
  EXPECT_THAT(verdict.findings.at(0).steps, ElementsAre(7, 8, 9, 10, 11, 12));
}

TEST(Findings, WithoutTheSlowRanksFileNobodyIsAccusedOrCleared) {
  for (const Layout layout : {Layout::kDdp, Layout::kTensor, Layout::kOneFOneB}) {
    Scenario job = job_of(layout, {.type = FaultType::kSlowDevice, .ranks = {3}, .factor = 2});
    job.missing = {3};
    const Verdict verdict = summary_of(simulate(job)).verdict;
    EXPECT_TRUE(verdict.cannot_tell()) << describe(job) << ": " << headline_of(verdict);
  }
}

TEST(Findings, ARankThatAnAbsentOneCutsOffIsStillAReplica) {
  Scenario job =
      job_of(Layout::kOneFOneB, {.type = FaultType::kSlowDevice, .ranks = {3}, .factor = 2});
  job.missing = {0};
  expect_found(job);
}

TEST(Findings, StagesThatAreEquallyHeavyAreNamedTogether) {
  Scenario job = job_of(Layout::kOneFOneB,
                        {.type = FaultType::kSlowDevice, .ranks = {0, 1, 6, 7}, .factor = 1.5});
  EXPECT_THAT(headline_of(summary_of(simulate(job)).verdict),
              HasSubstr("Stages 0,3 (ranks 0-1,6-7) have 1.5x the work of the others."));
}

TEST(Findings, AStageWithoutAReplicaThatTurnsSlowLateHasNotTooManyLayers) {
  Scenario job =
      job_of(Layout::kOneFOneB,
             {.type = FaultType::kSlowDevice, .ranks = {1}, .factor = 2.5, .first_step = 10});
  job.replicas = 1;
  const Verdict verdict = summary_of(simulate(job)).verdict;
  ASSERT_EQ(verdict.findings.size(), 1);
  EXPECT_THAT(verdict.findings.front().steps, ElementsAre(10, 11, 12));
  EXPECT_THAT(verdict.findings.front().grown_ranks, ElementsAre(1));
}

TEST(Findings, TheCriticalPathRunsThroughTheSlowRank) {
  const Verdict verdict = expect_found(
      job_of(Layout::kDdp, {.type = FaultType::kSlowDevice, .ranks = {2}, .factor = 2}));
  const StepPicture& picture = verdict.pictures.at(0);
  const auto longest = std::ranges::max(picture.critical_path, {},
                                        [](const auto& one) { return one.time.length(); });
  EXPECT_EQ(longest.rank, 2);
  EXPECT_GT(longest.time.length(), picture.length * 9 / 10);
}

TEST(Communication, GroupsHaveTheirRolesAndRanksTheirStages) {
  Scenario job = job_of(Layout::kOneFOneB);
  job.stages = job.tensor = 2;
  const Report report = summary_of(simulate(job));
  std::map<std::vector<Rank>, std::optional<GroupRole>> roles;
  for (const stepwatch::Group& group : report.communication.groups) roles[group.ranks] = group.role;
  EXPECT_EQ(roles.at({0, 1}), GroupRole::kTensor);
  EXPECT_EQ(roles.at({0, 2}), GroupRole::kData);
  EXPECT_EQ(roles.at({0, 4}), GroupRole::kPipeline);
  EXPECT_EQ(report.ranks.at(3).stage, 0);
  EXPECT_EQ(report.ranks.at(4).stage, 1);
}

}  // namespace
}  // namespace stepwatch::sim
