#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "analysis/hang/stop.h"

namespace stepwatch {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

/// Ranks in pairs, whose steps of a second are an all-reduce of the pair and a barrier of all.
class StoppedJob : public testing::Test {
 protected:
  using enum Operation;
  using enum Call::Stage;
  static constexpr Nanos kSecond = 1'000'000'000;

  StoppedJob() { begin(4, 10); }

  void begin(Rank size, int steps) {
    ranks.assign(size, {.world_size = size, .step = steps, .in_step_for = kSecond});
    for (Rank rank = 0; rank < size; ++rank) {
      LastMoves& moves = ranks[rank].moves;
      moves.groups = {{"all", {}, true}, {pair_of(rank), {rank & ~1, rank | 1}}};
      moves.moved_at = 100 * kSecond;
      moves.seen_at = 130 * kSecond;
      moves.longest_step = kSecond;
      for (int step = 0; step < steps; ++step) {
        call(rank, pair_of(rank), kAllReduce, kFinished);
        call(rank, "all", kBarrier, kFinished);
      }
    }
  }

  static std::string pair_of(Rank rank) { return std::to_string(rank / 2); }

  void call(Rank rank, const std::string& group, Operation operation,
            Call::Stage stage = kBlocking) {
    std::vector<Call>& calls = ranks[rank].moves.calls;
    calls.push_back({group, operation, std::ranges::count(calls, group, &Call::group), {}, stage});
  }

  /// All but the pair of `odd` get to the barrier, and its partner waits for it.
  void wait_for(Rank odd) {
    for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
      if (rank == odd) continue;
      call(rank, pair_of(rank), kAllReduce, rank / 2 == odd / 2 ? kBlocking : kFinished);
      if (rank / 2 != odd / 2) call(rank, "all", kBarrier);
    }
  }

  void end(Rank rank, ProcessState state, double second, const std::string& exception = "") {
    LastMoves& moves = ranks[rank].moves;
    ranks[rank].state = state;
    ranks[rank].code = exception.empty() ? 0 : 1;
    moves.seen_at = moves.raised_at = static_cast<Nanos>(second * kSecond);
    moves.exception = exception;
    moves.stack = {{"train.py", std::ssize(exception), "main"}};
  }

  void fail_in_wait(Rank rank, double second) {
    end(rank, ProcessState::kExited, second, "RuntimeError: lost a peer");
    ranks[rank].moves.wait_failed_at = ranks[rank].moves.seen_at;
  }

  std::optional<Stop> ask(std::optional<Rank> without = {}) const {
    std::vector<Standing> standings;
    for (Rank rank = 0; rank < std::ssize(ranks); ++rank) {
      if (rank != without) standings.push_back(find_standing(rank, ranks[rank]));
    }
    return find_stop(standings);
  }

  Stop answer(std::optional<Rank> without = {}) const {
    return ask(without).value_or(Stop{.ranks = {-1}});
  }

  std::vector<ProcessStatus> ranks;
};

TEST_F(StoppedJob, WaitsAreFollowedAcrossGroups) {
  wait_for(2);
  EXPECT_THAT(answer().ranks, ElementsAre(2));
  EXPECT_THAT(answer().message,
              HasSubstr("has not reached all_reduce 10 of group 2-3. Ranks 0-1,3 wait for it."));
}

TEST_F(StoppedJob, ASkipIsToldFromItsVictimByThePast) {
  wait_for(2);
  call(2, "all", kBarrier);
  EXPECT_EQ(answer().kind, Stop::Kind::kCycle);
  EXPECT_THAT(answer().ranks, ElementsAre(2));
  EXPECT_THAT(answer().message,
              HasSubstr("skipped all_reduce 10 of group 2-3 and went on to barrier 10 of group "
                        "0-3. Rank 3 waits for it, and ranks 0-1 for rank 3."));
}

TEST_F(StoppedJob, ACycleWithoutAPastBlamesNobody) {
  begin(4, 0);
  wait_for(2);
  call(2, "all", kBarrier);
  EXPECT_EQ(answer().kind, Stop::Kind::kCycle);
  EXPECT_THAT(answer().ranks, IsEmpty());
}

TEST_F(StoppedJob, ThoseThatDoSomethingNewTogetherHaveNotGoneAstray) {
  for (const Rank rank : {0, 1, 3}) call(rank, "all", kGather);
  call(2, pair_of(2), kAllReduce);
  EXPECT_THAT(answer().ranks, IsEmpty());
}

TEST_F(StoppedJob, OfAPairThatDisagreesTheOneThatChangedIsBlamed) {
  wait_for(3);
  call(3, pair_of(3), kBroadcast);
  EXPECT_EQ(answer().kind, Stop::Kind::kMismatch);
  EXPECT_THAT(answer().ranks, ElementsAre(3));
  EXPECT_THAT(answer().message, HasSubstr("issued broadcast as collective 10 of group 2-3, where "
                                          "rank 2 issued all_reduce"));
}

TEST_F(StoppedJob, ARankWithoutAFileIsUnknownAndNotGuilty) {
  wait_for(2);
  for (ProcessStatus& rank : ranks) rank.moves.seen_at = 500 * kSecond;
  EXPECT_THAT(answer(2).ranks, IsEmpty());
  EXPECT_THAT(answer(2).message,
              HasSubstr("Cannot tell which rank hangs: the waits lead to rank 2"));
  for (const Rank other : {0, 1, 3}) EXPECT_THAT(answer(other).ranks, ElementsAre(2));
}

TEST_F(StoppedJob, OneThatIsStillInWhatOthersHaveFinishedIsLeftBehind) {
  wait_for(2);
  call(2, pair_of(2), kAllReduce, kFinished);
  call(2, "all", kBarrier);
  EXPECT_THAT(answer().ranks, ElementsAre(3));
  EXPECT_THAT(answer().message, HasSubstr("is left behind"));
}

TEST_F(StoppedJob, WithAllInsideOneOperationNoRankIsNamed) {
  for (const Rank rank : {0, 1, 2, 3}) call(rank, "all", kBarrier);
  EXPECT_THAT(answer().ranks, IsEmpty());
  EXPECT_THAT(answer().advice, HasSubstr("network"));
  ranks[1].state = ProcessState::kSuspended;
  EXPECT_THAT(answer().ranks, ElementsAre(1));
}

TEST_F(StoppedJob, OneThatMayBeWaitingUnseenIsNoRoot) {
  wait_for(2);
  ranks[3].moves.calls.back().stage = kIssued;
  EXPECT_THAT(answer().ranks, ElementsAre(2));
}

TEST_F(StoppedJob, APauseLikeAnEarlierOneOrInACheckpointIsNoHang) {
  wait_for(2);
  ranks[2].open_ranges = {{.name = "checkpoint"}};
  EXPECT_FALSE(ask());
  ranks[2].open_ranges.clear();
  ranks[0].moves.longest_step = 20 * kSecond;
  EXPECT_FALSE(ask());
}

TEST_F(StoppedJob, NorIsAWaitForARankThatGetsOn) {
  wait_for(2);
  ranks[2].moves.moved_at = 129 * kSecond;
  EXPECT_FALSE(ask());
}

TEST_F(StoppedJob, ThoseThatTimeOutAreVictimsOfAHang) {
  wait_for(2);
  for (const Rank rank : {0, 1, 3}) fail_in_wait(rank, 130);
  end(2, ProcessState::kDead, 130.1);
  EXPECT_EQ(answer().kind, Stop::Kind::kAbsent);
  EXPECT_THAT(answer().ranks, ElementsAre(2));
}

TEST_F(StoppedJob, AnExceptionComesBeforeTheWaitsThatItBreaks) {
  wait_for(2);
  fail_in_wait(3, 100.1);
  end(2, ProcessState::kExited, 100.3, "OutOfMemoryError");
  end(0, ProcessState::kDead, 100.2);
  end(1, ProcessState::kExited, 100.4, "DistStoreError: the store has gone");
  EXPECT_TRUE(answer().is_crash());
  EXPECT_THAT(answer().ranks, ElementsAre(2));
  EXPECT_EQ(answer().exception, "OutOfMemoryError");
}

TEST_F(StoppedJob, ARankThatDiedIsNamedOnlyIfItWasFirst) {
  wait_for(2);
  end(2, ProcessState::kDead, 100.1);
  EXPECT_TRUE(answer().is_crash());
  EXPECT_THAT(answer().ranks, ElementsAre(2));
  for (const Rank rank : {0, 1, 3}) end(rank, ProcessState::kDead, 100.2);
  EXPECT_THAT(answer().ranks, IsEmpty());
  fail_in_wait(3, 100.15);
  EXPECT_THAT(answer().ranks, ElementsAre(2));
  fail_in_wait(3, 100.05);
  EXPECT_THAT(answer().ranks, IsEmpty());
}

TEST_F(StoppedJob, AnErrorOfTheStoreFollowsFromADeath) {
  end(0, ProcessState::kDead, 100.1);
  for (const Rank rank : {1, 2, 3})
    end(rank, ProcessState::kExited, 100.15, "DistNetworkError: EOF");
  EXPECT_THAT(answer().ranks, ElementsAre(0));
}

TEST_F(StoppedJob, ThoseThatDieWaitingForACheckpointAreNotBlamed) {
  wait_for(2);
  ranks[2].open_ranges = {{.name = "checkpoint"}};
  for (const Rank rank : {0, 1, 3}) end(rank, ProcessState::kDead, 120);
  EXPECT_THAT(answer().ranks, IsEmpty());
  EXPECT_THAT(answer().message, HasSubstr("the job had hung. Rank 2 in `checkpoint`"));
}

TEST_F(StoppedJob, OneThatWasCancelledHasNoRoot) {
  wait_for(2);
  for (const int status : {143, 99}) {
    for (const Rank rank : {0, 1, 2, 3}) {
      end(rank, ProcessState::kExited, 100.5);
      ranks[rank].code = status;
      if (rank != 2) ranks[rank].moves.wait_failed_at = ranks[rank].moves.seen_at;
    }
    EXPECT_THAT(answer().ranks, IsEmpty()) << status;
  }
}

TEST_F(StoppedJob, ARankThatHasLeftEarlyOrLostItsLoaderIsNamed) {
  wait_for(2);
  for (const Rank rank : {0, 1, 3}) fail_in_wait(rank, 100.3);
  end(2, ProcessState::kExited, 100.2);
  EXPECT_THAT(answer().message, HasSubstr("Rank 2 at step 10 (train.py:0 in main) has exited"));
  fail_in_wait(2, 100.2);
  ranks[2].moves.exception = "RuntimeError: DataLoader worker (pid 7) is killed by signal";
  EXPECT_THAT(answer().ranks, ElementsAre(2));
}

TEST_F(StoppedJob, OfTwoRanksOneMaySkipButNeitherIsBlamedForSomethingNew) {
  begin(2, 10);
  wait_for(1);
  call(1, "all", kBarrier);
  EXPECT_THAT(answer().ranks, ElementsAre(1));
  ranks[1].moves.calls.back().operation = kGather;
  EXPECT_THAT(answer().ranks, IsEmpty());
}

TEST_F(StoppedJob, ItIsNoHangWhileAnUnknownRankMayBeAtWorkOrOneWorksOnAlone) {
  wait_for(2);
  EXPECT_FALSE(ask(2));
  begin(2, 10);
  end(1, ProcessState::kExited, 101);
  ranks[1].in_step_for.reset();
  ranks[0].moves.seen_at = 1000 * kSecond;
  EXPECT_FALSE(ask());
}

TEST_F(StoppedJob, TheAnswerForTenThousandRanksIsAsShort) {
  begin(10'000, 3);
  wait_for(4321);
  call(4321, "all", kBarrier);
  EXPECT_THAT(answer().ranks, ElementsAre(4321));
  EXPECT_LT(answer().message.size(), 300);
}

TEST_F(StoppedJob, ACheckpointThatHasEndedBeforeIsNoHangWhateverTheThreshold) {
  const auto hangs = [&](const char* range, Nanos longest) {
    std::vector<Standing> standings;
    ranks[2].open_ranges = {{.name = range, .open_for = 2}, {.name = "write", .open_for = 1}};
    for (ProcessStatus& rank : ranks) {
      rank.moves.longest_step = longest;
      standings.push_back(find_standing(std::ssize(standings), rank));
    }
    return find_stop(standings, 10 * kSecond).has_value();
  };
  wait_for(2);
  EXPECT_FALSE(hangs("save_model", 25 * kSecond));
  EXPECT_TRUE(hangs("save_model", kSecond));
  EXPECT_TRUE(hangs("forward", 25 * kSecond));
}

}  // namespace
}  // namespace stepwatch
