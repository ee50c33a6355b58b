#include "import/recording/operations.h"

#include <gtest/gtest.h>

namespace stepwatch::recording {
namespace {

constexpr Nanos kMilli = 1'000'000;

/// Two steps of 100 ms on thread 0. Times are in milliseconds.
class RecordedOperations : public testing::Test {
 protected:
  OperationId issue(std::string_view kind, Nanos time, std::uint32_t flags = 0,
                    ThreadIndex thread = 0, MarkerId marker = 0) {
    records.issues.push_back({records.issues.size() + 1,
                              {time * kMilli, marker},
                              {.operation = profile.names.intern(kind)},
                              thread,
                              flags});
    return records.issues.size();
  }

  void wait(const std::vector<OperationId>& operations, Nanos from, Nanos to,
            ThreadIndex thread = 0, std::optional<std::pair<MarkerId, MarkerId>> markers = {}) {
    const RangeId id = records.waits.size() + 1;
    const auto [first, last] = markers.value_or(std::pair(0, 0));
    records.waits.push_back({id, thread, {from * kMilli, first}, {to * kMilli, last}});
    for (const OperationId one : operations) records.awaits.push_back({id, one, markers ? 1U : 0U});
    if (markers) records.marked_ends.push_back({to * kMilli, last});
  }

  /// A marker that the device passes at `time`, by a clock that is a second behind.
  MarkerId marker(Nanos time, std::uint64_t stream = 1, Nanos seen_after = 0) {
    streams.add({++markers_, (time - 1000) * kMilli, stream});
    streams.add_latest(markers_, (time + seen_after) * kMilli);
    return markers_;
  }

  const std::vector<HostCollective>& join() {
    // The compute stream has idled once.
    streams.add_earliest(marker(0), 0);
    add_operations(records, streams, steps, profile);
    return profile.host_collectives;
  }

  static Interval millis(Nanos from, Nanos to) { return {from * kMilli, to * kMilli}; }
  /// To whole milliseconds, since a stream's clock is allowed to drift.
  static Nanos rounded(Nanos time) { return (time + kMilli / 2) / kMilli * kMilli; }
  static Interval rounded(Interval time) { return {rounded(time.start), rounded(time.end)}; }
  static Tracking tracking(const HostCollective& one) { return one.tracking.value_or(Tracking{}); }

  OperationRecords records;
  StreamTimes streams;
  Profile profile{.threads = {{}, {}}};
  std::vector<Step> steps = {{0, millis(0, 100), 0}, {1, millis(100, 200), 0}};

 private:
  MarkerId markers_ = 0;
};

TEST_F(RecordedOperations, OfSeveralInOneWaitTheLastIsWhatBlocked) {
  wait({issue("all_reduce", 10), issue("all_reduce", 40)}, 50, 80);
  const auto& found = join();
  EXPECT_EQ(tracking(found[0]).end, End::kAtLatest);
  EXPECT_EQ(tracking(found[0]).blocked, std::nullopt);
  EXPECT_EQ(found[1].host, millis(40, 80));
  EXPECT_EQ(tracking(found[1]).end, End::kExact);
  EXPECT_EQ(tracking(found[1]).blocked, millis(50, 80));
  EXPECT_FALSE(steps[0].lacks_waits);
}

TEST_F(RecordedOperations, AWaitThatReturnsAtOnceDoesNotDateTheEnd) {
  wait({issue("all_gather", 10)}, 60, 60);
  EXPECT_EQ(tracking(join()[0]).end, End::kAtLatest);
}

TEST_F(RecordedOperations, OneBelongsToTheStepThatWaitsForIt) {
  wait({issue("all_gather", 90)}, 110, 120);
  EXPECT_EQ(join()[0].anchor(), 110 * kMilli);
}

TEST_F(RecordedOperations, TheLegsOfABatchShareItsTimes) {
  wait({issue("send", 10), issue("recv", 11)}, 12, 30);
  for (const HostCollective& leg : join()) {
    EXPECT_EQ(leg.host, millis(11, 30));
    EXPECT_EQ(tracking(leg).blocked, millis(12, 30));
  }
}

TEST_F(RecordedOperations, AStepLacksWaitsIfOneIsNeverAwaitedUnlessItIsASend) {
  issue("send", 10);
  issue("all_reduce", 110);
  join();
  EXPECT_FALSE(steps[0].lacks_waits);
  EXPECT_TRUE(steps[1].lacks_waits);
}

TEST_F(RecordedOperations, SoItDoesIfItWaitsLongForWhatIsUnknown) {
  wait({0}, 10, 11);
  wait({0}, 110, 120);
  join();
  EXPECT_FALSE(steps[0].lacks_waits);
  EXPECT_TRUE(steps[1].lacks_waits);
}

TEST_F(RecordedOperations, AMarkerThatWasLostIsNoWaitOfZero) {
  wait({issue("all_reduce", 10, IssueRecord::kOnStream)}, 10, 10, 0, {{marker(20), 99}});
  EXPECT_EQ(tracking(join()[0]).blocked, std::nullopt);
  EXPECT_TRUE(steps[0].lacks_waits);
}

TEST_F(RecordedOperations, AfterACaptureEveryStepLacksWaits) {
  issue("all_reduce", 10, IssueRecord::kCaptured);
  EXPECT_TRUE(join().empty());
  EXPECT_TRUE(profile.origin.has_untimed_waits);
}

TEST_F(RecordedOperations, ThoseOfABackgroundThreadHoldUpNoStep) {
  wait({issue("all_reduce", 10)}, 10, 20);
  wait({issue("gather", 30, 0, 1)}, 30, 190, 1);
  EXPECT_EQ(join().size(), 1);
  EXPECT_FALSE(steps[0].lacks_waits);
}

TEST_F(RecordedOperations, AHelperThreadThatWaitsInEveryStepMayHoldItUp) {
  wait({issue("all_reduce", 10)}, 10, 20);
  wait({issue("all_reduce", 30, 0, 1)}, 30, 70, 1);
  wait({issue("all_reduce", 130, 0, 1)}, 130, 131, 1);
  join();
  EXPECT_TRUE(steps[0].lacks_waits);
  EXPECT_FALSE(steps[1].lacks_waits);
}

TEST_F(RecordedOperations, OnAStreamTheyHaveItsTimesAndSoHasTheStep) {
  const OperationId one = issue("all_reduce", 5, IssueRecord::kOnStream, 0, marker(60));
  wait({one}, 6, 6, 0, {{marker(90), marker(130)}});
  const HostCollective found = join()[0];
  EXPECT_EQ(rounded(found.host), millis(60, 130));
  EXPECT_EQ(rounded(tracking(found).blocked.value_or(Interval{})), millis(90, 130));
  EXPECT_EQ(found.anchor(), 6 * kMilli);
  EXPECT_EQ(rounded(steps[0].device_end.value_or(0)), 130 * kMilli);
}

TEST_F(RecordedOperations, AStreamThatIsPolledLateIsSetByTheWaitForIt) {
  const OperationId one = issue("all_gather", 5, IssueRecord::kOnStream, 0, marker(20, 2, 30));
  records.finishes.push_back({{.id = one, .marker = marker(70, 2, 30), .length = -1}, 5 * kMilli});
  wait({one}, 6, 6, 0, {{marker(40), marker(70)}});
  EXPECT_EQ(rounded(join()[0].host), millis(20, 70));
}

TEST_F(RecordedOperations, ALibrarysKernelDatesTheOperationThatLaunchedIt) {
  const OperationId one = issue("all_reduce", 5, IssueRecord::kOnStream, 0, marker(20));
  const OperationId kernel = issue("AllReduce", 6, IssueRecord::kOfLibrary);
  records.finishes.push_back({{.id = kernel, .length = 8 * kMilli}, 30 * kMilli});
  wait({one}, 7, 7, 0, {{marker(90), marker(90)}});
  const auto& found = join();
  ASSERT_EQ(found.size(), 1);
  EXPECT_EQ(found[0].host, millis(22, 30));
  EXPECT_EQ(tracking(found[0]).end, End::kExact);
}

TEST(StreamTimes, TakeTheTightestPollNearbyAndFollowADrift) {
  StreamTimes streams;
  // The host's clock gains 50 parts in a million, and only every tenth poll comes at once.
  const auto on_host = [](Nanos time) { return 5000 * kMilli + time + time / 20'000; };
  for (MarkerId marker = 1; marker <= 10'000; ++marker) {
    const Nanos time = static_cast<Nanos>(marker) * 10 * kMilli;
    streams.add({marker, time, 1});
    streams.add_latest(marker, on_host(time) + static_cast<Nanos>(marker % 10) * 5 * kMilli);
  }
  streams.conclude();
  for (const MarkerId marker : {1, 4567, 9999}) {
    const Nanos error =
        streams.at(marker).value_or(0) - on_host(static_cast<Nanos>(marker) * 10 * kMilli);
    EXPECT_TRUE(error >= 0 && error < 20'000) << error;
  }
  EXPECT_EQ(streams.at(10'001), std::nullopt);
}

}  // namespace
}  // namespace stepwatch::recording
