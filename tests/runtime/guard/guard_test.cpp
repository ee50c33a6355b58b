#include <gtest/gtest.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include "helpers/random.h"
#include "runtime/guard/guarded_memory.h"
#include "runtime/guard/plan.h"
#include "runtime/guard/state_copy.h"

namespace stepwatch::guard {
namespace {

using enum Cause;
using Donors = std::map<Rank, std::vector<Rank>>;

TEST(Exceptions, AreToldByTheirText) {
  for (const auto& [text, cause] : std::map<std::string_view, Cause>{
           {"NPU function error: UCE ERROR.", kUce},
           {"NPU function error: HBM MULTI BIT ECC ERROR.", kHbmEcc},
           {"UCE ERROR, then HBM MULTI BIT ECC", kHbmEcc},
           {"CUDA error: uncorrectable ECC error encountered", kStickyDeviceError},
           {"Invalid access of peer GPU memory over nvlink or a hardware error",
            kStickyDeviceError},
           {"NVRM: Xid (PCI:0000:01:00): 95, pid=7062, Uncontained: x", kStickyDeviceError},
           {"FORCE STOP", kForceStop},
           {"CUDA error: uncorrectable NVLink error detected during the execution",
            kStickyDeviceError},
           {"HCCS LINK ERROR", kLinkError},
           {"UB LINK ERROR", kLinkError},
           {"HCCL OP RETRY FAILED", kLinkError},
           {"SUSPECT REMOTE ERROR", kLinkError},
           {"[gloo/transport/tcp/pair.cc:553] Connection closed by peer", kProcessLost},
           {"Connection reset by peer", kException},
           {"SUSPECT MEM ERROR", kSuspectMemory},
           {"HCCL ALLREDUCE ERROR", kException},
           {"CUDA out of memory", kException}}) {
    EXPECT_EQ(decode_exception(text), cause) << text;
  }
}

Plan plan_for(const std::vector<Report>& reports, std::vector<Rank> sets = {0, 0, 0},
              int round = 0) {
  return make_plan(reports, {std::move(sets), round});
}

TEST(Plan, TakesDonorsFromTheVictimsOwnReplicas) {
  EXPECT_EQ(plan_for({{1, kUce}}).donors, (Donors{{1, {0, 2}}}));
  EXPECT_EQ(plan_for({{0, kUce}, {3, kDrill}}, {0, 1, 0, 1}).donors, (Donors{{0, {2}}, {3, {1}}}));
  EXPECT_EQ(plan_for({{0, kUce}, {1, kUce}}, std::vector<Rank>(10)).donors,
            (Donors{{0, {2, 3, 4, 5}}, {1, {6, 7, 8, 9}}}));
}

TEST(Plan, RollsBackToBeforeTheOldestError) {
  const Plan plan =
      plan_for({{.rank = 0, .cause = kHbmEcc, .age = Age::kStale, .clean_checkpoint = 20},
                {.rank = 1, .cause = kReported, .age = Age::kStale, .clean_checkpoint = 10}});
  EXPECT_EQ(plan.action, Action::kRollBack);
  EXPECT_EQ(plan.checkpoint, 10);
  EXPECT_EQ(plan.trusted_until, 10);
}

TEST(Plan, ExcusesAnExceptionInThePassesOnlyBesideAMemoryFault) {
  const Report raised{.rank = 0, .cause = kException, .is_in_passes = true};
  EXPECT_EQ(plan_for({raised}).reason, Reason::kException);
  EXPECT_EQ(plan_for({raised, {1, kSigbus}}).action, Action::kRepair);
  EXPECT_EQ(plan_for({{0, kException}, {1, kSigbus}}).reason, Reason::kException);
}

TEST(Plan, NeitherCopiesNorSavesReplicasThatDiffer) {
  const Plan stopped = plan_for({{0, kReplicasDiffer}, {1, kUce}, {2, kTerminated}}, {0, 0, 0});
  EXPECT_EQ(stopped.action, Action::kStop);
  EXPECT_EQ(stopped.reason, Reason::kReplicasDiffer);
  const Plan plan = plan_for({{.rank = 0, .cause = kReplicasDiffer, .clean_checkpoint = 20}});
  EXPECT_EQ(plan.action, Action::kRollBack);
  EXPECT_EQ(plan.checkpoint, 20);
}

TEST(Plan, RestoresARankWithoutAReplicaFromTheLatestCleanState) {
  const auto after = [](StepId checkpoint, StepId version) {
    const Report report{.cause = kUce, .clean_checkpoint = checkpoint, .clean_version = version};
    return plan_for({report}, {0, 1}).action;
  };
  EXPECT_EQ(after(20, 25), Action::kRestore);
  EXPECT_EQ(after(20, 20), Action::kRestore);
  EXPECT_EQ(after(20, kNoCheckpoint), Action::kRollBack);
  EXPECT_EQ(after(kNoCheckpoint, kNoCheckpoint), Action::kStop);
}

TEST(Plan, CopiesOverACorruptedRankOnlyIfNothingVerifiedIsLeft) {
  EXPECT_EQ(plan_for({{1, kCorrupted}}).donors, (Donors{{1, {0, 2}}}));
  EXPECT_EQ(plan_for({{.rank = 1, .cause = kCorrupted, .clean_version = 5}}).action,
            Action::kRestore);
}

TEST(Plan, TakesARankThatWasStoppedForHealthy) {
  const Plan plan = plan_for({{0, kForceStop}, {1, kUce}, {2, kForceStop}});
  EXPECT_EQ(plan.causes, (std::map<Rank, Cause>{{1, kUce}}));
  EXPECT_EQ(plan.donors, (Donors{{1, {0, 2}}}));
}

TEST(Plan, GivesUpAfterThreeRounds) {
  EXPECT_TRUE(plan_for({{1, kUce}, {1, kFailedCopy}}, {0, 0}, 2).avoids_transport);
  EXPECT_EQ(plan_for({{1, kUce}, {1, kFailedCopy}}, {0, 0}, 3).reason, Reason::kFailedCopy);
  EXPECT_EQ(plan_for({{1, kUce}, {2, kUce}}, {0, 0, 0}, 3).reason, Reason::kSecondFault);
}

void check_is_safe(const Plan& plan, const std::vector<Report>& reports,
                   const Situation& situation) {
  const bool uses_weights = plan.action == Action::kRepair || plan.action == Action::kSaveAndStop;
  if (plan.action != Action::kRestore) {
    ASSERT_EQ(plan.reason.has_value(), plan.action != Action::kRepair);
  }
  for (const Report& report : reports) {
    ASSERT_FALSE(uses_weights && needs_time_test(report.cause) && report.age != Age::kFresh);
    ASSERT_FALSE(uses_weights && report.cause == kReplicasDiffer);
    if (!is_memory_fault(report.cause)) continue;
    ASSERT_TRUE(plan.damaged.contains(report.rank));
    ASSERT_EQ(plan.donors.contains(report.rank), plan.action == Action::kRepair);
    ASSERT_LE(plan.checkpoint, report.clean_checkpoint);
    ASSERT_LE(plan.version, report.clean_version);
  }
  for (const auto& [victim, donors] : plan.donors) {
    ASSERT_FALSE(donors.empty());
    for (const Rank donor : donors) {
      ASSERT_FALSE(plan.damaged.contains(donor));
      ASSERT_EQ(situation.replica_sets[donor], situation.replica_sets[victim]);
    }
  }
}

TEST(Plan, IsTheSameInEveryOrderAndNeverTrustsADoubtfulRank) {
  Random random(1);
  std::map<Action, int> actions;
  for (int trial = 0; trial < 1500; ++trial) {
    Situation situation{{}, static_cast<int>(random.below(4)), random.below(8) == 0};
    const std::int64_t ranks = 2 + random.below(6);
    for (Rank rank = 0, shards = 1 + random.below(2); rank < ranks; ++rank)
      situation.replica_sets.push_back(rank % shards);
    std::vector<Report> reports(1 + random.below(4));
    for (Report& report : reports) {
      report = {random.below(ranks),
                static_cast<Cause>(random.below(static_cast<int>(kHang) + 1)),
                random.below(3) == 0 ? static_cast<Age>(random.below(3)) : Age::kFresh,
                random.below(8) == 0,
                random.below(12) == 0 ? 4 : 1,
                random.below(4) - 1,
                random.below(2) == 0,
                random.below(4) - 1};
    }
    const Plan plan = make_plan(reports, situation);
    ++actions[plan.action];

    std::vector<std::size_t> order(reports.size());
    std::iota(order.begin(), order.end(), 0);
    while (std::ranges::next_permutation(order).found) {
      std::vector<Report> shuffled = {reports[order.back()]};
      for (const std::size_t i : order) shuffled.push_back(reports[i]);
      ASSERT_EQ(make_plan(shuffled, situation), plan) << trial;
    }

    ASSERT_NO_FATAL_FAILURE(check_is_safe(plan, reports, situation)) << trial;
  }
  EXPECT_EQ(actions.size(), 5U);
}

TEST(DonorSlices, CoverEachByteOnceAndLoadTheDonorsEvenly) {
  Random random(2);
  for (int trial = 0; trial < 500; ++trial) {
    std::vector<std::size_t> sizes(random.below(6));
    for (std::size_t& size : sizes) size = random.below(3) * random.below(100);
    std::vector<std::size_t> covered(sizes.size());
    std::vector<std::size_t> loads(1 + random.below(4));
    for (const auto [region, donor, offset, size] : split_among_donors(sizes, loads.size())) {
      ASSERT_EQ(offset, covered.at(region));
      covered[region] += size;
      loads.at(donor) += size;
    }
    ASSERT_EQ(covered, sizes);
    ASSERT_LT(std::ranges::max(loads) - std::ranges::min(loads), loads.size());
  }
}

/// Three pages of sevens, guarded from the middle of the first.
class Poison : public testing::Test {
 protected:
  void SetUp() override {
    pages_ = static_cast<char*>(
        mmap(nullptr, 3 * page_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    std::fill_n(pages_, 3 * page_, 7);
    memory_.guard({{at(page_ + 8), at(2 * page_)}, {at(page_ / 2), at(page_ + 8)}});
  }
  void TearDown() override { munmap(pages_, 3 * page_); }

  std::uintptr_t at(std::size_t offset) const {
    return std::bit_cast<std::uintptr_t>(pages_ + offset);
  }

  /// Sends this thread the signal that the kernel would.
  void signal_at(std::size_t offset, int code) const {
    siginfo_t info = {};
    info.si_signo = SIGBUS;
    info.si_code = code;
    info.si_addr = pages_ + offset;
    info.si_addr_lsb = 12;
    syscall(SYS_rt_tgsigqueueinfo, getpid(), gettid(), SIGBUS, &info);
  }

  std::size_t page_ = sysconf(_SC_PAGESIZE);
  char* pages_ = nullptr;
  GuardedMemory memory_;
};

TEST_F(Poison, ThatWasNotReadYetReplacesItsPageAndHasATime) {
  const Micros before = host_time();
  signal_at(page_ + 100, BUS_MCEERR_AO);
  EXPECT_EQ(std::count(pages_, pages_ + 3 * page_, 0), page_);
  EXPECT_EQ(pages_[page_], 0);
  const BusError error = memory_.take().at(0);
  EXPECT_EQ(error.cause, kPoisonedPage);
  EXPECT_EQ(error.address, at(page_ + 100));
  EXPECT_GE(error.time, before);
  EXPECT_FALSE(memory_.has_fault());
}

TEST_F(Poison, InAPageThatIsNotAllGuardedIsPassedOn) {
  signal_at(page_, BUS_MCEERR_AR);
  EXPECT_EQ(memory_.take().at(0).cause, kSigbus);
  EXPECT_DEATH(signal_at(page_ - 1, BUS_MCEERR_AO), "");
  EXPECT_DEATH(signal_at(2 * page_, BUS_MCEERR_AR), "");
  EXPECT_DEATH(signal_at(page_, SI_QUEUE), "");
}

}  // namespace
}  // namespace stepwatch::guard
