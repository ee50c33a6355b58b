#include "analysis/summary/joined_names.h"

#include <algorithm>
#include <utility>

namespace stepwatch {

std::vector<std::uint32_t> JoinedNames::add(NameTotals part) {
  const bool is_first = totals_.ranges.empty() && totals_.marks.empty();
  std::vector<std::uint32_t> numbers;
  for (const auto& [name, times] : part.ranges) numbers.push_back(number_of(shown(name)));
  if (!patterns_.empty()) rename(part);
  totals_.merge(std::move(part));
  if (!is_first && totals_.ranges.size() + totals_.marks.size() > most_names_) fold();
  return numbers;
}

QualifiedName JoinedNames::shown(QualifiedName name) const {
  if (patterns_.empty()) return name;
  if (std::string pattern = pattern_of(name.name); patterns_.contains(pattern))
    name.name = std::move(pattern);
  return name;
}

std::uint32_t JoinedNames::number_of(const QualifiedName& range) {
  const auto [entry, is_new] = numbers_.try_emplace(range, folded_into_.size());
  if (is_new) folded_into_.push_back(entry->second);
  return entry->second;
}

void JoinedNames::rename(NameTotals& totals) const {
  for (const auto& [name, times] : std::exchange(totals.ranges, {}))
    merge_row(totals.ranges[shown(name)], times);
  for (const auto& [name, count] : std::exchange(totals.marks, {}))
    merge::Sum()(totals.marks[shown(name)], count);
  for (const auto& [names, time] : std::exchange(totals.nesting, {}))
    merge::Sum()(totals.nesting[{shown(names.first), shown(names.second)}], time);
}

void JoinedNames::fold() {
  std::map<std::string, std::size_t> variants;
  for (const auto& [name, times] : totals_.ranges) ++variants[pattern_of(name.name)];
  for (const auto& [name, count] : totals_.marks) ++variants[pattern_of(name.name)];
  for (const auto& [pattern, count] : variants) {
    if (count > NameFolder::kMostNames / NameFolder::kPartOfLimit) patterns_.insert(pattern);
  }
  rename(totals_);
  for (const auto& [name, number] : std::exchange(numbers_, {}))
    folded_into_[number] = numbers_.try_emplace(shown(name), number).first->second;
  most_names_ = std::max(most_names_, 2 * (totals_.ranges.size() + totals_.marks.size()));
}

void JoinedNames::warn(Warnings& warnings) const {
  for (const std::string& pattern : patterns_) warnings.add(Problem::kFoldedNames, pattern);
}

JoinedNames::Joined JoinedNames::finish() && {
  std::vector<std::uint32_t> places(folded_into_.size());
  for (std::uint32_t place = 0; const auto& [name, number] : numbers_) places[number] = place++;
  for (std::uint32_t number = 0; number < places.size(); ++number) {
    std::uint32_t last = number;
    while (folded_into_[last] != last) last = folded_into_[last];
    places[number] = places[last];
  }
  return {std::move(totals_), std::move(places)};
}

}  // namespace stepwatch
