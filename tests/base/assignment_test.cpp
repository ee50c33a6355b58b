#include "base/assignment.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <random>

namespace stepwatch {
namespace {

using Rows = std::vector<std::vector<Choice>>;
constexpr double kCostOfNone = 30;

double cheapest_by_trying_all(std::span<const std::vector<Choice>> rows, unsigned taken = 0) {
  if (rows.empty()) return 0;
  double least = kCostOfNone + cheapest_by_trying_all(rows.subspan(1), taken);
  for (const auto [column, cost] : rows.front()) {
    if ((taken >> column & 1U) == 0)
      least = std::min(least, cost + cheapest_by_trying_all(rows.subspan(1), taken | 1U << column));
  }
  return least;
}

TEST(Assignment, ARowGivesUpItsCheapestColumnToOneThatHasNoOther) {
  const Rows rows = {{{0, 1}, {1, 5}}, {{0, 2}}, {}};
  EXPECT_THAT(assign(rows, 2, kCostOfNone), testing::ElementsAre(1U, 0U, std::nullopt));
}

TEST(Assignment, NoOtherIsCheaper) {
  std::mt19937 random(1);  // NOLINT(cert-msc32-c,cert-msc51-cpp): the cases are to repeat.
  for (int trial = 0; trial < 200; ++trial) {
    Rows rows(6);
    for (std::vector<Choice>& row : rows) {
      for (std::uint32_t column = 0; column < 5; ++column) {
        if (random() % 2 == 0) row.push_back({column, static_cast<double>(random() % 40)});
      }
    }
    double total = 0;
    const auto chosen = assign(rows, 5, kCostOfNone);
    for (std::size_t row = 0; row < rows.size(); ++row) {
      const auto choice = std::ranges::find(rows[row], chosen[row].value_or(5), &Choice::column);
      total += choice != rows[row].end() ? choice->cost : kCostOfNone;
    }
    EXPECT_EQ(total, cheapest_by_trying_all(rows)) << trial;
  }
}

}  // namespace
}  // namespace stepwatch
