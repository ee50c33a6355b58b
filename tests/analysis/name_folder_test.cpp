#include "analysis/ranges/name_folder.h"

#include <gtest/gtest.h>

#include <map>
#include <string>
#include <vector>

namespace stepwatch {
namespace {

using Counts = std::map<std::string, int>;

/// How many ranges each name is listed with, if 200 names are too many. Each lasts a nanosecond.
Counts count_folded(const std::vector<std::string>& names, const StepFilter& filter = {{}, {}}) {
  StringPool pool;
  Batch batch;
  for (Nanos time = 0; const std::string& name : names) {
    batch.ranges.push_back({.label = {.name = pool.intern(name)}, .host = {time, time + 1}});
    ++time;
  }
  NameFolder folder(pool, 200);
  folder.fold(batch, filter);
  Counts counts;
  for (const Range& range : batch.ranges) ++counts[folder.shown(pool[range.label.name])];
  return counts;
}

std::vector<std::string> numbered_names(const std::string& prefix, int count) {
  std::vector<std::string> names;
  for (int i = 0; i < count; ++i) names.push_back(prefix + std::to_string(i));
  return names;
}

TEST(NameFolder, APatternHasNoNumbersOrIds) {
  EXPECT_EQ(pattern_of("step 12/batch7"), "step #/batch#");
  EXPECT_EQ(pattern_of("request 123e4567-e89b-12d3-a456-426614174000 sent"), "request # sent");
  EXPECT_EQ(pattern_of("decoded_frame"), "decoded_frame");
}

TEST(NameFolder, NamesUpToTheLimitStay) {
  EXPECT_EQ(count_folded(numbered_names("batch ", 200)).size(), 200);
}

TEST(NameFolder, BeyondItTheEarlierNamesOfAPatternAreFoldedToo) {
  std::vector<std::string> names = numbered_names("batch ", 300);
  names.insert(names.begin(), "layer1");
  names.emplace_back("layer2");
  EXPECT_EQ(count_folded(names), (Counts{{"batch #", 300}, {"layer1", 1}, {"layer2", 1}}));
}

TEST(NameFolder, NamesOutsideTheSelectedStepsDoNotCount) {
  const std::vector<Step> steps = {{1, {0, 250}}, {2, {250, 300}}};
  const StepFilter second(steps, Selection::parse("2"));
  EXPECT_EQ(count_folded(numbered_names("batch ", 300), second).at("batch 299"), 1);
}

TEST(NameFolder, NorDoTheyAsTheParentsOfOtherRanges) {
  StringPool pool;
  Batch batch;
  const auto add = [&](const std::string& name, Nanos time, std::optional<Label> parent) {
    batch.ranges.push_back({.label = {.name = pool.intern(name)}, .host = {time, time + 1}});
    batch.nesting.push_back({.parent = parent});
  };
  for (const std::string& name : numbered_names("request ", 100))
    add("child", 0, Label{.name = pool.intern(name)});
  for (const std::string& name : numbered_names("batch ", 300)) add(name, 10, std::nullopt);
  const std::vector<Step> steps = {{1, {0, 10}}, {2, {10, 20}}};
  NameFolder folder(pool, 200);
  folder.fold(batch, StepFilter(steps, Selection::parse("2")));
  EXPECT_EQ(folder.shown("batch 1"), "batch #");
  EXPECT_EQ(folder.shown("request 1"), "request 1");
}

TEST(NameFolder, NamesWithoutAPatternAreBoundedToo) {
  std::vector<std::string> names;
  for (std::size_t i = 1; i <= 450; ++i) names.emplace_back(i, 'x');
  const Counts counts = count_folded(names);
  EXPECT_EQ(counts.size(), 401);
  EXPECT_EQ(counts.at("(other names)"), 50);
}

}  // namespace
}  // namespace stepwatch
