#include "model/mark_pairs.h"

#include <algorithm>
#include <map>
#include <utility>

namespace stepwatch {
namespace {

constexpr std::string_view kStart = "_start";
constexpr std::string_view kStop = "_stop";

}  // namespace

bool is_pair_half(std::string_view name) { return name.ends_with(kStart) || name.ends_with(kStop); }

bool opens_pair(std::string_view name) { return name.ends_with(kStart); }

std::string_view name_of_pair(std::string_view name) {
  name.remove_suffix(opens_pair(name) ? kStart.size() : kStop.size());
  return name;
}

PairedMarks pair_marks(std::vector<Mark> marks, StringPool& names) {
  std::ranges::stable_sort(marks, {}, &Mark::host);
  PairedMarks result;
  std::vector<bool> paired(marks.size());
  std::map<std::pair<ThreadIndex, NameId>, std::vector<std::size_t>> waiting;
  for (std::size_t i = 0; i < marks.size(); ++i) {
    const Mark& mark = marks[i];
    if (!is_pair_half(names[mark.label.name])) continue;
    const NameId name = names.intern(name_of_pair(names[mark.label.name]));
    std::vector<std::size_t>& starts = waiting[{mark.label.thread, name}];
    if (opens_pair(names[mark.label.name])) {
      starts.push_back(i);
    } else if (!starts.empty()) {
      const Mark& start = marks[starts.back()];
      result.ranges.push_back(
          {.label = {start.label.domain, name, start.label.thread},
           .is_stream_ordered = start.is_stream_ordered && mark.is_stream_ordered,
           .host = {start.host, mark.host},
           .framework_ns = elapsed(start.framework, mark.framework),
           .marker_ns = elapsed(start.device, mark.device)});
      paired[starts.back()] = paired[i] = true;
      starts.pop_back();
    }
  }
  for (std::size_t i = 0; i < marks.size(); ++i) {
    if (!paired[i]) result.unpaired.push_back(marks[i]);
  }
  return result;
}

void resolve_pairs(Batch& batch, StringPool& names, Warnings& warnings) {
  PairedMarks paired = pair_marks(std::move(batch.marks), names);
  for (Range& range : paired.ranges) {
    for (std::optional<Nanos>* time : {&range.framework_ns, &range.marker_ns}) {
      if (time->value_or(0) >= 0) continue;
      time->reset();
      warnings.add(Problem::kNegativeDuration, names[range.label.name]);
    }
    batch.ranges.push_back(range);
  }
  batch.marks = std::move(paired.unpaired);
}

}  // namespace stepwatch
