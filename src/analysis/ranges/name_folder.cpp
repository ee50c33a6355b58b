#include "analysis/ranges/name_folder.h"

#include <algorithm>
#include <set>

namespace stepwatch {
namespace {

constexpr std::string_view kRest = "(other names)";

}  // namespace

std::string pattern_of(std::string_view name) {
  constexpr std::string_view kDigits = "0123456789";
  constexpr std::size_t kShortestHex = 8;
  std::string pattern;
  while (!name.empty()) {
    const std::string_view hex = name.substr(0, name.find_first_not_of("0123456789abcdefABCDEF-"));
    const bool is_hex = hex.size() >= kShortestHex && hex.front() != '-' &&
                        hex.find_first_of(kDigits) != std::string_view::npos;
    const std::size_t length =
        is_hex ? hex.size() : std::min(name.find_first_not_of(kDigits), name.size());
    pattern += length > 0 ? '#' : name.front();
    name.remove_prefix(std::max<std::size_t>(length, 1));
  }
  return pattern;
}

void NameFolder::fold(Batch& batch, const StepFilter& filter) {
  stand_ins_.resize(names_->size());
  for (Range& range : batch.ranges) {
    if (filter.includes(range.host.start)) fold(range.label.name);
  }
  for (Mark& mark : batch.marks) {
    if (filter.includes(mark.host)) fold(mark.label.name);
  }
  if (patterns_.empty()) return;
  for (std::size_t i = 0; i < batch.nesting.size(); ++i) {
    std::optional<Label>& parent = batch.nesting[i].parent;
    if (parent && filter.includes(batch.ranges[i].host.start)) fold(parent->name);
  }
}

[[gnu::always_inline]] inline void NameFolder::fold(NameId& name) {
  std::optional<NameId>& stand_in = stand_ins_[index_of(name)];
  if (!stand_in) stand_in = choose_stand_in(name);
  name = *stand_in;
}

NameId NameFolder::choose_stand_in(NameId name) {
  if (kept_.size() < most_names_) return kept_.emplace_back(name);
  if (patterns_.empty()) {
    for (const NameId kept : kept_) ++patterns_[pattern_of((*names_)[kept])].names;
  }
  std::string text = pattern_of((*names_)[name]);
  if (kept_.size() >= 2 * most_names_ && !patterns_.contains(text))
    return *(rest_ = rest_.value_or(name));
  Pattern& pattern = patterns_[std::move(text)];
  if (++pattern.names <= most_names_ / kPartOfLimit && kept_.size() < 2 * most_names_)
    return kept_.emplace_back(name);
  return *(pattern.stand_in = pattern.stand_in.value_or(name));
}

std::string NameFolder::shown(std::string_view name) const {
  if (patterns_.empty()) return std::string(name);
  if (rest_ && name == (*names_)[*rest_]) return std::string(kRest);
  const auto pattern = patterns_.find(pattern_of(name));
  return pattern != patterns_.end() && pattern->second.stand_in ? pattern->first
                                                                : std::string(name);
}

void NameFolder::warn(Warnings& warnings) const {
  std::set<std::string_view> folded;
  for (const auto& [text, pattern] : patterns_) {
    if (pattern.stand_in) folded.insert(text);
  }
  if (rest_) folded.insert(kRest);
  for (const std::string_view text : folded) warnings.add(Problem::kFoldedNames, text);
}

}  // namespace stepwatch
