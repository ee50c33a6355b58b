#include "base/packed_rows.h"

#include <gtest/gtest.h>

#include <random>

#include "analysis/comm/collective.h"
#include "base/wire.h"

namespace stepwatch {
namespace {

struct MixedRow {
  enum class Colour : std::uint8_t { kRed, kGreen, kBlue };

  std::int64_t wide = 0;
  std::int32_t narrow = -1;
  bool flag = false;
  Colour colour = Colour::kRed;
  std::optional<Interval> time;
  std::uint64_t last = 0;

  friend bool operator==(const MixedRow&, const MixedRow&) = default;
};

/// Each list has a spread of its own, from none to all 64 bits, around any number.
class MixedRows {
 public:
  explicit MixedRows(unsigned seed) : random_(seed), base_(random_()), bits_(seed % 65) {}

  std::size_t below(std::size_t limit) { return random_() % limit; }

  MixedRow next() {
    const auto number = [&] {
      return static_cast<std::int64_t>(base_ + (random_() & packed::kMasks.at(bits_)));
    };
    return {number(),
            static_cast<std::int32_t>(number()),
            below(2) == 0,
            static_cast<MixedRow::Colour>(below(3)),
            below(4) == 0 ? std::nullopt : std::optional(Interval{number(), number()}),
            static_cast<std::uint64_t>(number())};
  }

  std::vector<MixedRow> some() {
    std::vector<MixedRow> rows(1 + below(600));
    std::ranges::generate(rows, [&] { return next(); });
    return rows;
  }

 private:
  std::mt19937_64 random_;
  std::uint64_t base_;
  std::size_t bits_;
};

TEST(PackedRows, AreLikeAVectorWhateverIsAddedOrReplaced) {
  for (unsigned seed = 0; seed < 65; ++seed) {
    MixedRows source(seed);
    MixedRows strangers(1000 + 7 * seed);
    std::vector<MixedRow> expected = source.some();
    auto rows = PackedRows<MixedRow>::packed(expected);
    ASSERT_EQ(rows.unpacked(), expected) << seed;
    for (int change = 0; change < 300; ++change) {
      rows.push_back(expected.emplace_back(source.next()));
      const std::size_t index = source.below(expected.size());
      rows.set(index, expected[index] = (change % 100 == 99 ? strangers : source).next());
      if (change % 120 == 0) rows.pack();
    }
    ASSERT_EQ(rows.unpacked(), expected) << seed;
  }
}

TEST(PackedRows, ComeBackFromAFileThatTheyShare) {
  const auto file = std::make_shared<SpillFile>();
  MixedRows source(40);
  const std::vector<std::vector<MixedRow>> expected = {source.some(), {}, source.some()};
  std::vector<PackedRows<MixedRow>> lists(expected.begin(), expected.end());
  for (PackedRows<MixedRow>& rows : lists) rows.spill(file);
  for (std::size_t list = 0; list < lists.size(); ++list) {
    EXPECT_EQ(lists[list].bytes_in_memory(), 0);
    EXPECT_TRUE(std::ranges::equal(lists[list] | std::views::reverse,
                                   expected[list] | std::views::reverse));
  }
}

TEST(PackedRows, AListThatWasMovedFromIsEmpty) {
  std::vector<PackedRows<int>> lists = {PackedRows<int>::packed({1, 2, 3}), {}};
  lists[1] = std::move(lists[0]);
  EXPECT_EQ(lists[0].unpacked(), std::vector<int>{});
  EXPECT_EQ(lists[1].unpacked(), (std::vector{1, 2, 3}));
}

TEST(PackedRows, ACollectiveKeepsTimesAtTheEndsOfTheirRange) {
  const std::vector<Collective> collectives = {
      {.time = {INT64_MIN, INT64_MAX}, .ties = {.launched = INT64_MAX, .released = -1}},
      {.time = {5, 9}, .step = -3, .ties = {.blocked = Interval{INT64_MAX, INT64_MIN}}}};
  const Collectives packed = Collectives::packed(collectives);
  EXPECT_EQ(wire::encode(packed.unpacked()), wire::encode(collectives));
  const auto received = wire::decode<Collectives>(wire::encode(packed));
  EXPECT_EQ(wire::encode(received.value_or(Collectives()).unpacked()), wire::encode(collectives));
}

TEST(PackedRows, ACollectiveOfARegularJobTakesUnderTenBytes) {
  std::vector<Collective> collectives;
  for (Nanos i = 0; i < 4000; ++i) {
    const Nanos start = 1'800'000'000'000'000'000 + i * 1'000'000;
    const Interval time{start, start + 100'000 + i * i % 9973};
    collectives.push_back({.time = time,
                           .step = i / 400,
                           .sequence = i,
                           .bytes = 64 << 20,
                           .ties = {.launched = start, .released = start, .blocked = time}});
  }
  EXPECT_LT(Collectives::packed(collectives).bytes_in_memory(), 10 * collectives.size());
}

}  // namespace
}  // namespace stepwatch
