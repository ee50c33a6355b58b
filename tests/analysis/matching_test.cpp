#include "analysis/comm/matching.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <map>
#include <vector>

#include "analysis/comm/stages.h"

namespace stepwatch {
namespace {

using testing::Each;
using testing::ElementsAre;

/// Collectives of some ranks, with times in milliseconds.
class Ranks {
 public:
  explicit Ranks(std::string host = "") : host_(std::move(host)) {}

  Collective& add(Rank rank, const CollectiveKind& kind, std::optional<StepId> step, double start,
                  double end) {
    const auto known = std::ranges::find(kinds_, kind) - kinds_.begin();
    if (known == std::ssize(kinds_)) kinds_.push_back(kind);
    collectives_[rank].push_back({.time = {to_nanos(1e6 * start), to_nanos(1e6 * end)},
                                  .step = step,
                                  .kind = static_cast<std::uint32_t>(known)});
    return collectives_[rank].back();
  }
  void declare(std::vector<Rank> members) { groups_.push_back({"declared", std::move(members)}); }

  Communication view() const {
    Communication communication{{}, kinds_, groups_, std::ssize(collectives_)};
    for (const auto& [rank, collectives] : collectives_)
      communication.ranks.push_back(
          {rank, host_, &(packed_[rank] = Collectives::packed(collectives))});
    return communication;
  }

  /// Rounded to milliseconds, and -1 without a match.
  std::vector<Nanos> waits_of(Rank rank) const {
    const Matching matching = match_collectives(view());
    std::vector<Nanos> waits;
    for (const Outcome& one : matching.outcomes[rank])
      waits.push_back(one.is_matched() ? (one.wait + 500'000) / 1'000'000 : -1);
    return waits;
  }

 private:
  std::string host_;
  std::vector<CollectiveKind> kinds_;
  std::vector<DeclaredGroup> groups_;
  std::map<Rank, std::vector<Collective>> collectives_;
  mutable std::map<Rank, Collectives> packed_;
};

CollectiveKind unnamed(Operation operation) {
  return {.name = std::string(name_of(operation)), .operation = operation};
}

CollectiveKind message(Operation operation, std::optional<Rank> peer) {
  CollectiveKind kind = unnamed(operation);
  kind.peer = peer;
  return kind;
}

TEST(Matching, TheWaitIsUntilTheLastArrivalWhateverTheClocks) {
  Ranks ranks;
  for (const StepId step : {1, 2}) {
    const double at = 100.0 * static_cast<double>(step);
    ranks.add(0, unnamed(Operation::kAllReduce), step, at, at + 7);
    ranks.add(1, unnamed(Operation::kAllReduce), step, at + 5006, at + 5007);
  }
  EXPECT_THAT(ranks.waits_of(0), ElementsAre(6, 6));
  EXPECT_THAT(ranks.waits_of(1), ElementsAre(0, 0));
  EXPECT_EQ(match_collectives(ranks.view()).clocks[1].ahead_at(0), 5'000'000'000);
}

TEST(Matching, AClockFromFewCollectivesUndoesNoMatchThatTheHostsClockAllows) {
  const CollectiveKind kind{.group = "0",
                            .operation = Operation::kAllReduce,
                            .group_size = 2,
                            .timing = Timing::kOnHost,
                            .is_tracked = true};
  Ranks ranks("one");
  const auto add = [&](Rank rank, StepId step, double start, double end, End how_known) {
    Collective& one = ranks.add(rank, kind, step, start, end);
    one.sequence = step;
    one.end = how_known;
  };
  add(0, 2, 0.7, 3.5, End::kExact);
  add(1, 2, 3.1, 5.9, End::kAtLatest);
  add(0, 3, 5.3, 13, End::kExact);
  add(1, 3, 7.6, 11, End::kExact);
  add(0, 4, 14.9, 17.3, End::kAtLatest);
  add(1, 4, 12.7, 15.2, End::kExact);
  EXPECT_THAT(ranks.waits_of(0), Each(testing::Ge(0)));
}

TEST(Matching, CapturesThatBeginAnIterationApartInventNoWait) {
  for (const bool has_steps : {false, true}) {
    Ranks ranks;
    double at = 0;
    StepId iteration = 0;
    for (const double transfer : {1, 7, 2, 1, 9, 1, 7, 4, 1}) {
      for (const Rank rank : {0, 1}) {
        if (iteration >= rank && iteration < 8 + rank)
          ranks.add(rank, unnamed(Operation::kAllGather),
                    has_steps ? std::optional(iteration - rank) : std::nullopt, at + 5,
                    at + 5 + transfer);
      }
      at += 5 + transfer;
      ++iteration;
    }
    EXPECT_THAT(ranks.waits_of(0), ElementsAre(-1, 0, 0, 0, 0, 0, 0, 0));
  }
}

/// Two pairs whose members arrive together. One transfers for 1 ms, and the other for 4.
Ranks two_pairs() {
  Ranks ranks;
  for (Rank rank = 0; rank < 4; ++rank) {
    const double transfer = rank < 2 ? 1 : 4;
    for (StepId step = 1; step <= 8; ++step) {
      const double end = (10 + transfer) * static_cast<double>(step);
      ranks.add(rank, unnamed(Operation::kAllReduce), step, end - transfer, end);
    }
  }
  return ranks;
}

TEST(Matching, KernelsThatNameNoGroupAreOfTheDeclaredOneThatEndsTogether) {
  Ranks ranks = two_pairs();
  for (const std::vector<Rank>& members : {std::vector<Rank>{0, 2}, {1, 3}, {0, 1}, {2, 3}})
    ranks.declare(members);
  EXPECT_THAT(ranks.waits_of(2), Each(0));
  EXPECT_THAT(match_collectives(ranks.view()).groups.back().ranks, ElementsAre(2, 3));
}

TEST(Matching, WithoutSuchAGroupTheyHaveNoMatch) { EXPECT_THAT(two_pairs().waits_of(2), Each(-1)); }

TEST(Matching, EndsThatRunBackwardsAreSurvived) {
  Ranks ranks;
  for (StepId step = 0; step < 12; ++step) {
    for (const Rank rank : {0, 1})
      ranks.add(rank, unnamed(Operation::kAllReduce), step, static_cast<double>(step),
                static_cast<double>(10'000 - 100 * step));
  }
  EXPECT_THAT(ranks.waits_of(0), Each(0));
}

TEST(Matching, ARankThatLostACollectiveDoesNotUnmatchTheOthers) {
  Ranks ranks;
  for (Rank rank = 0; rank < 3; ++rank) {
    ranks.add(rank, unnamed(Operation::kAllReduce), 1, static_cast<double>(rank), 5);
    if (rank < 2) ranks.add(rank, unnamed(Operation::kAllReduce), 1, 10, 11);
  }
  EXPECT_THAT(ranks.waits_of(0), ElementsAre(1, 0));
  EXPECT_THAT(ranks.waits_of(2), ElementsAre(-1));
}

/// Data flows from rank 2 through rank 0 to rank 1, which take 10 ms each.
Ranks pipeline(bool names_peers) {
  Ranks ranks;
  const auto peer = [&](Rank rank) { return names_peers ? std::optional(rank) : std::nullopt; };
  for (StepId step = 1; step <= 3; ++step) {
    const double at = 100.0 * static_cast<double>(step);
    ranks.add(2, message(Operation::kSend, peer(0)), step, at + 10, at + 11);
    ranks.add(0, message(Operation::kReceive, peer(2)), step, at, at + 11);
    ranks.add(0, message(Operation::kSend, peer(1)), step, at + 21, at + 22);
    ranks.add(1, message(Operation::kReceive, peer(0)), step, at, at + 22);
  }
  return ranks;
}

TEST(Matching, AReceiveWaitsForItsSendWhetherOrNotItNamesThePeer) {
  for (const bool names_peers : {true, false}) {
    const Ranks ranks = pipeline(names_peers);
    EXPECT_THAT(ranks.waits_of(0), ElementsAre(10, 0, 10, 0, 10, 0));
    EXPECT_THAT(ranks.waits_of(1), Each(21));
    EXPECT_THAT(find_stages(ranks.view(), match_collectives(ranks.view())).numbers,
                ElementsAre(1, 2, 0));
  }
}

TEST(Matching, SendsThatStayOpenOnAHostPairWithTheReceivesThatEndAsTheyBegin) {
  // One step of a gloo pipeline with 1F1B, whose third stage is heavy. Receives are negative.
  const std::vector<std::vector<std::pair<double, double>>> times = {{{22.1, 43.6},
                                                                      {44.5, 66},
                                                                      {68.6, 91.7},
                                                                      {92, 269.3},
                                                                      {92.1, -269.3},
                                                                      {291.6, -399.7},
                                                                      {421.8, -542.4},
                                                                      {563.5, -613.9}},
                                                                     {{0, -22.7},
                                                                      {45, 66.8},
                                                                      {45.1, -45.2},
                                                                      {66.9, 113.8},
                                                                      {67, -69.9},
                                                                      {114, 243.1},
                                                                      {114.1, -243.1},
                                                                      {266.1, 269.2},
                                                                      {269.2, -270.3},
                                                                      {292.6, 376.2},
                                                                      {292.7, -376.2},
                                                                      {398.5, 541.2},
                                                                      {398.6, -520.2},
                                                                      {542.3, 612.8},
                                                                      {542.5, -590.9},
                                                                      {613.8, 613.9}},
                                                                     {{0, -45.7},
                                                                      {113.1, 177.4},
                                                                      {113.3, -113.4},
                                                                      {177.8, 177.9},
                                                                      {177.9, -178.6},
                                                                      {242.9, 243},
                                                                      {243, -243.9},
                                                                      {308, 308.1},
                                                                      {308.1, -309.1},
                                                                      {374.3, 376.2},
                                                                      {376.1, -377.2},
                                                                      {442.1, 453.4},
                                                                      {453.3, -454.5},
                                                                      {520.1, 588.7},
                                                                      {522.8, -525},
                                                                      {589, 589.1}},
                                                                     {{0, -113.2},
                                                                      {157.4, 178},
                                                                      {157.5, -178},
                                                                      {222.1, 308.3},
                                                                      {222.2, -308.3},
                                                                      {353.7, 453.4},
                                                                      {353.8, -453.4},
                                                                      {498.4, 522.8}}};
  Ranks ranks;
  for (Rank rank = 0; rank < 4; ++rank) {
    for (const auto& [start, end] : times[rank]) {
      CollectiveKind kind = unnamed(end < 0 ? Operation::kReceive : Operation::kSend);
      kind.timing = Timing::kOnHost;
      ranks.add(rank, kind, 1, start, std::abs(end));
    }
  }
  EXPECT_THAT(ranks.waits_of(0), ElementsAre(0, 1, 0, 177, 174, 107, 121, 50));
}

TEST(Matching, ASendThatEndsBeforeItsReceiveBeginsHasNotWaited) {
  Ranks ranks;
  for (const Rank rank : {0, 1}) ranks.add(rank, unnamed(Operation::kAllReduce), 1, 0, 1);
  ranks.add(0, message(Operation::kSend, 1), 1, 10, 11);
  ranks.add(1, message(Operation::kReceive, 0), 1, 30, 33);
  EXPECT_THAT(ranks.waits_of(0), Each(0));
  EXPECT_THAT(ranks.waits_of(1), Each(0));
}

}  // namespace
}  // namespace stepwatch
