#include "runtime/guard/standstill.h"

#include <gtest/gtest.h>

namespace stepwatch::guard {
namespace {

using enum Place;

/// A rank that has issued so many operations in the one group.
Position at(Place place, std::int64_t count) { return {place, {{"world", {0, count}}}}; }

Root root_of(const std::vector<Position>& ranks) { return find_root(ranks); }

TEST(Standstill, BlamesASilentRankUnlessMostAre) {
  EXPECT_EQ(root_of({at(kCollective, 5), {}, at(kCollective, 5)}), (Root{{1}, true}));
  EXPECT_EQ(root_of({at(kCollective, 5), {}, {}}), (Root{{1, 2}, false}));
}

TEST(Standstill, BlamesTheOneRankThatWaitsForNobody) {
  EXPECT_EQ(root_of({at(kElsewhere, 5), at(kElsewhere, 4), at(kCollective, 5)}), (Root{{1}, true}));
  EXPECT_EQ(root_of({at(kVote, 5), at(kVote, 5), at(kElsewhere, 5)}), (Root{{2}, true}));
}

TEST(Standstill, BlamesNobodyIfAllMayBeWaitingForADevice) {
  EXPECT_FALSE(root_of({at(kElsewhere, 5), at(kElsewhere, 5), at(kElsewhere, 5)}).is_certain);
}

TEST(Standstill, BlamesOnlyAMinorityForAMismatchedCollective) {
  EXPECT_EQ(root_of({at(kVote, 4), at(kCollective, 5), at(kCollective, 5)}), (Root{{0}, true}));
  EXPECT_EQ(root_of({at(kVote, 4), at(kVote, 4), at(kCollective, 5)}), (Root{{2}, true}));
  EXPECT_EQ(root_of({at(kVote, 4), at(kCollective, 5)}), (Root{{0, 1}, false}));
}

TEST(Standstill, DoesNotCompareTheCountsOfRanksThatSendAndReceive) {
  const Position first = {kElsewhere, {{"stages", {8, 12}}}};
  const Position second = {kElsewhere, {{"stages", {16, 17}}}};
  EXPECT_FALSE(root_of({first, second}).is_certain);
}

}  // namespace
}  // namespace stepwatch::guard
