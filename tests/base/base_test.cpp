#include <fmt/format.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>
#include <map>
#include <semaphore>

#include "base/error.h"
#include "base/file.h"
#include "base/interval_set.h"
#include "base/parallel.h"
#include "base/pattern.h"
#include "base/selection.h"
#include "base/sorted_index.h"
#include "base/text.h"
#include "base/warnings.h"
#include "helpers/random.h"

namespace stepwatch {
namespace {

TEST(Microseconds, KeepEveryNanosecondOfAnEpochTime) {
  EXPECT_EQ(parse_microseconds("1736408883688177.931"), 1736408883688177931);
  EXPECT_EQ(parse_microseconds("1669783687464252"), 1669783687464252000);
  EXPECT_EQ(parse_microseconds("607312.0"), 607312000);
  EXPECT_EQ(parse_microseconds("1.736408883688177931e+15"), 1736408883688177931);
}

TEST(Microseconds, RoundHalfAwayFromZero) {
  EXPECT_EQ(parse_microseconds("0.44999999999999996"), 450);
  EXPECT_EQ(parse_microseconds("0.0005"), 1);
  EXPECT_EQ(parse_microseconds("-0.0005"), -1);
  EXPECT_EQ(parse_microseconds("0.00049999"), 0);
  EXPECT_EQ(parse_microseconds("5e-4"), 1);
  EXPECT_EQ(parse_microseconds("9e-99999999999999999999"), 0);
}

TEST(Microseconds, RefuseWhatIsNoTime) {
  for (const char* text : {"", "-", ".", "N/A", "NaN", "1e", "1.2.3", "12 ", "0x10", "1e400",
                           "4611686018427387.904", "99999999999999999999999"}) {
    EXPECT_EQ(parse_microseconds(text), std::nullopt) << text;
  }
  EXPECT_EQ(parse_microseconds("4611686018427387.903"), kMaxTime);
}

TEST(Microseconds, AnySpellingOfAnyTimeReadsBack) {
  Random random(1);
  for (int round = 0; round < 5000; ++round) {
    const Nanos time = random.below(kMaxTime) >> random.below(62);
    const std::string plain = fmt::format("{}.{:03}", time / 1000, time % 1000);
    const std::int64_t extra = random.below(1000);
    ASSERT_EQ(parse_microseconds(plain), time);
    ASSERT_EQ(parse_microseconds("-" + plain), -time);
    ASSERT_EQ(parse_microseconds(fmt::format("{}E-3", time)), time);
    ASSERT_EQ(parse_microseconds(fmt::format("0.{:019}e16", time)), time);
    ASSERT_EQ(parse_microseconds(fmt::format("{}{:03}", plain, extra)),
              time + (extra >= 500 ? 1 : 0));
  }
}

TEST(Time, SumsStopAtTheLimit) {
  EXPECT_EQ(saturating_add(saturating_add(kMaxTime, kMaxTime), kMaxTime), INT64_MAX);
}

TEST(Intervals, UnionEqualsCounting) {
  Random random(2);
  for (int round = 0; round < 1000; ++round) {
    std::vector<Interval> intervals(random.below(8));
    for (Interval& interval : intervals) interval = random.interval();
    const Nanos expected = count_covered(intervals);
    ASSERT_EQ(union_length(intervals), expected);
  }
}

TEST(Intervals, OverlapEqualsCounting) {
  Random random(10);
  for (int round = 0; round < 1000; ++round) {
    std::vector<Interval> a(random.below(6));
    std::vector<Interval> b(random.below(6));
    for (Interval& interval : a) interval = random.interval();
    for (Interval& interval : b) interval = random.interval();
    std::vector<Interval> both = a;
    both.insert(both.end(), b.begin(), b.end());
    ASSERT_EQ(IntervalSet(a).length(), count_covered(a));
    ASSERT_EQ(IntervalSet(a).overlap(IntervalSet(b)),
              count_covered(a) + count_covered(b) - count_covered(both));
  }
}

TEST(SortedIndex, FindsWhatAMultimapFinds) {
  Random random(11);
  for (int round = 0; round < 300; ++round) {
    SortedIndex<std::int64_t, std::int64_t> index;
    std::multimap<std::int64_t, std::int64_t> expected;
    for (auto value = random.below(20); value > 0; --value) {
      const std::int64_t key = round % 2 == 0 ? value : random.below(20) - 5;
      index.add(key, value);
      expected.emplace(key, value);
    }
    index.seal();
    for (int query = 0; query < 60; ++query) {
      const std::int64_t key = (query < 30 ? query : random.below(30)) - 7;
      const std::int64_t* found = index.find(key);
      ASSERT_EQ(index.all(key).size(), expected.count(key));
      ASSERT_EQ(found != nullptr ? *found : 0,
                expected.contains(key) ? expected.lower_bound(key)->second : 0);
    }
  }
}

TEST(Selection, HoldsNumbersAndSpans) {
  const Selection selection = Selection::parse("7, 0-3,20-");
  EXPECT_TRUE(selection.contains(3));
  EXPECT_TRUE(selection.contains(1'000'000));
  EXPECT_FALSE(selection.contains(4));
  EXPECT_FALSE(selection.contains(std::nullopt));
  EXPECT_TRUE(Selection::parse("all").contains(std::nullopt));
  EXPECT_LT(selection.position(7), selection.position(0));
  EXPECT_EQ(selection.absent_from({1, 9}), "7,0,2-3");
}

TEST(Selection, RefusesAnythingElse) {
  for (const char* text :
       {"", "x", "1,", "-1", "3-1", "1-2-3", "1--", "1.5", "99999999999999999999"}) {
    EXPECT_THROW(Selection::parse(text), UsageError) << text;
  }
}

TEST(Selection, IdsAreWrittenAsSpans) {
  EXPECT_EQ(format_ids({7, 1, 0, 2, 2}), "0-2,7");
  EXPECT_EQ(format_ids({0, 2, 4}, 2), "0,2,...");
}

TEST(Patterns, MatchPartsOrThePastedName) {
  EXPECT_TRUE(Patterns({R"(layer\d+$)"}).found_in("model.layer12"));
  EXPECT_FALSE(Patterns({"^mlp$", "x"}).found_in("mlp2"));
  EXPECT_TRUE(Patterns({"f(float*)"}).found_in("f(float*)"));
  EXPECT_TRUE(Patterns({"^.{2}$"}).found_in("前向"));
  EXPECT_FALSE(Patterns({"(a|b)+c"}).found_in(std::string(1000, 'a')));
  EXPECT_THROW(Patterns({"("}), UsageError);
}

TEST(Text, NothingThatSteersATerminalIsPrinted) {
  EXPECT_EQ(to_printable("a\x1b[31m\n\xff前"), R"(a\x1b[31m\x0a\xff前)");
  EXPECT_EQ(to_printable("\xc2\x9b"), R"(\u009b)");
  EXPECT_EQ(to_valid_utf8("a\xff\xe5\x89"), "a\uFFFD\uFFFD\uFFFD");
}

TEST(Text, WidthCountsColumns) {
  EXPECT_EQ(display_width("a前向e\u0301"), 6U);
  EXPECT_EQ(fitting_prefix("前向传播", 5), "前向");
  EXPECT_EQ(fitting_suffix("前向传播", 3), "播");
}

TEST(Warnings, NameEveryLostFileButFewEvents) {
  Warnings all;
  for (const char* file : {"a", "b", "c", "d"}) {
    Warnings one;
    one.add(Problem::kCutShort, "cut");
    one.add(Problem::kDamagedEvent, "here", 2);
    all.merge(one, file);
  }
  const std::vector<Warning> list = all.list();
  ASSERT_EQ(list.size(), 2U);
  EXPECT_TRUE(list[0].message.ends_with("a: cut; b: cut; c: cut; d: cut"));
  EXPECT_TRUE(list[1].message.ends_with("a: here; b: here; c: here; ..."));
  EXPECT_EQ(list[1].count, 8);
}

TEST(Parallel, DoesEachItemOnceAndPassesFailureOn) {
  std::atomic<std::size_t> sum = 0;
  parallel_for(100, 4, [&](std::size_t i) { sum += i; });
  EXPECT_EQ(sum, 4950U);
  EXPECT_THROW(parallel_for(100, 4, [](std::size_t) { throw Error("no"); }), Error);
}

TEST(Parallel, SharesTheThreadsThatAreLeftOverAmongThePieces) {
  const auto pieces_with_spare_thread = [](std::size_t count, unsigned jobs) {
    std::atomic<int> pieces = 0;
    parallel_for(count, jobs, [&](std::size_t) { pieces += has_spare_thread() ? 1 : 0; });
    return pieces.load();
  };
  EXPECT_EQ(pieces_with_spare_thread(1, 1), 0);
  EXPECT_EQ(pieces_with_spare_thread(2, 3), 0);
  EXPECT_EQ(pieces_with_spare_thread(2, 4), 2);
  EXPECT_FALSE(has_spare_thread());
}

TEST(Parallel, SpreadsOnlyManyPiecesAndOnlyWithinABudget) {
  using namespace std::chrono_literals;
  const auto do_two_pieces_meet = [](std::size_t count, std::chrono::milliseconds patience) {
    std::binary_semaphore second_has_begun(0);
    bool have_met = false;
    spread(count, [&](std::size_t i) {
      if (i == 0) have_met = second_has_begun.try_acquire_for(patience);
      if (i == 1) second_has_begun.release();
    });
    return have_met;
  };
  EXPECT_FALSE(do_two_pieces_meet(100, 50ms));
  const ThreadBudget two(2);
  EXPECT_FALSE(do_two_pieces_meet(8, 50ms));
  EXPECT_TRUE(do_two_pieces_meet(100, 60s));
}

TEST(Files, AFailedWriteLeavesTheOldFileAndNothingElse) {
  const Path folder =
      Path(testing::TempDir()) / fmt::format("stepwatch-{}", std::random_device{}());
  make_folder(folder);
  write_text(folder / "out", [](TextSink& sink) { sink.write("old"); });
  const auto fail_midway = [](TextSink& sink) {
    sink.write("new");
    throw Error("no");
  };
  EXPECT_THROW(write_text(folder / "out", fail_midway), Error);
  EXPECT_EQ(read_start(folder / "out", 10), "old");
  EXPECT_EQ(std::filesystem::remove_all(folder), 2U);
}

}  // namespace
}  // namespace stepwatch
