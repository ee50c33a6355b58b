#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>

#include "base/units.h"
#include "helpers/random.h"
#include "output/text/grid.h"
#include "table/distribution.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

TEST(Statistics, FollowPandas) {
  std::vector<Nanos> values = {10, 1, 4, 2};
  const Statistics statistics = describe(values);
  EXPECT_EQ(statistics.sum, 17);
  EXPECT_EQ(statistics.q1, 1.75);
  EXPECT_EQ(statistics.median, 3);
  EXPECT_EQ(statistics.q3, 5.5);
  EXPECT_DOUBLE_EQ(statistics.deviation.value_or(0), std::sqrt(16.25));
  EXPECT_EQ(describe(std::span(values).first(1)).deviation, std::nullopt);
  EXPECT_EQ(describe({}).mean, std::nullopt);
}

TEST(Distribution, QuantilesAreWithinTheirBoundAtAnyScale) {
  Random random(6);
  for (int round = 0; round < 300; ++round) {
    std::vector<Nanos> values(1 + random.below(200));
    const std::int64_t spread = 1 + random.below(62);
    Distribution distribution;
    for (Nanos& value : values)
      distribution.add(value = random.below(kMaxTime) >> (62 - spread + random.below(spread)));
    std::ranges::sort(values);
    ASSERT_EQ(distribution.quantile(0), values.front());
    ASSERT_EQ(distribution.quantile(1), values.back());
    for (const double fraction : {0.1, 0.5, 0.99}) {
      const double exact = quantile<Nanos>(values, fraction);
      ASSERT_NEAR(static_cast<double>(distribution.quantile(fraction)), exact, 0.004 * exact + 0.5);
    }
  }
}

TEST(Distribution, MergingInAnyOrderGivesTheSame) {
  Random random(7);
  for (int round = 0; round < 200; ++round) {
    std::vector<Distribution> parts(6);
    for (std::size_t rank = 0; rank < parts.size(); ++rank) {
      for (auto n = random.below(4); n > 0; --n) parts[rank].add(1000 * random.below(5));
      parts[rank].attribute_to(static_cast<Rank>(rank));
    }
    Distribution in_order;
    for (const Distribution& part : parts) in_order.merge(part);
    while (parts.size() > 1) {
      const Distribution last = parts.back();
      parts.pop_back();
      parts[random.below(parts.size())].merge(last);
    }
    Distribution as_tree;
    as_tree.merge(parts.front());
    ASSERT_EQ(as_tree, in_order);
  }
}

TEST(Units, KeepFourDigits) {
  EXPECT_EQ(format_duration(950), "950 ns");
  EXPECT_EQ(format_duration(9'999.6), "10.00 us");
  EXPECT_EQ(format_duration(999'960), "1.000 ms");
  EXPECT_EQ(format_duration(345'770'000), "345.8 ms");
  EXPECT_EQ(format_duration(7.2e12), "7200 s");
  EXPECT_EQ(format_count(1234567), "1,234,567");
}

TEST(Grid, AlignsWideCharactersAndLeavesOutWhatIsUnknown) {
  Grid grid({{"name"}, {"count"}, {"device"}});
  grid.add_row({"前向传播", "1", ""});
  grid.add_row({"mlp", "", ""});
  EXPECT_EQ(grid.render({}),
            "  name      count\n"
            "  前向传播      1\n"
            "  mlp           -\n");
}

TEST(Grid, DropsColumnsAndThenShortensNames) {
  Grid grid({{"name"}, {"count", 1}, {"total"}});
  grid.add_row({"a_very_long_kernel_name_that_cannot_fit", "1", "2 ms"});
  EXPECT_EQ(grid.render({.width = 30}),
            "  name                   total\n"
            "  a_very_long_...ot_fit   2 ms\n");
}

}  // namespace
}  // namespace stepwatch
