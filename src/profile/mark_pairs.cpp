#include "profile/mark_pairs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace stepwatch {
namespace {

constexpr std::string_view kStart = "_start";
constexpr std::string_view kStop = "_stop";

Label label_of_pair(const Mark& mark, StringPool& names) {
  std::string_view name = names[mark.label.name];
  name.remove_suffix(name.ends_with(kStart) ? kStart.size() : kStop.size());
  return {mark.label.domain, names.intern(name), mark.label.thread};
}

}  // namespace

bool is_pair_half(std::string_view name) { return name.ends_with(kStart) || name.ends_with(kStop); }

PairedMarks pair_marks(std::vector<Mark> marks, StringPool& names) {
  std::ranges::stable_sort(marks, {}, &Mark::host);
  PairedMarks result;
  std::vector<bool> paired(marks.size());
  std::map<std::pair<ThreadIndex, NameId>, std::vector<std::size_t>> waiting;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const Mark& mark = marks[i];
    if (!is_pair_half(names[mark.label.name])) continue;
    const NameId name = label_of_pair(mark, names).name;
    std::vector<std::size_t>& starts = waiting[{mark.label.thread, name}];
    if (names[mark.label.name].ends_with(kStart)) {
      starts.push_back(i);
    } else if (!starts.empty()) {
      const Mark& start = marks[starts.back()];
      result.ranges.push_back({.label = {start.label.domain, name, start.label.thread},
                               .in_recipes = start.in_recipes && mark.in_recipes,
                               .host = {start.host, mark.host},
                               .framework_ns = elapsed(start.framework, mark.framework),
                               .marker_ns = elapsed(start.device, mark.device)});
      paired[starts.back()] = paired[i] = true;
      starts.pop_back();
    }
  }
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (paired[i]) continue;
    result.unpaired.push_back(marks[i]);
    if (names[marks[i].label.name].ends_with(kStart)) {
      result.open_ranges.push_back({label_of_pair(marks[i], names), marks[i].host});
    }
  }
  return result;
}

}  // namespace stepwatch
