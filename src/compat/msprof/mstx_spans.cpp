#include "compat/msprof/mstx_spans.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "model/mark_pairs.h"
#include "model/nesting.h"
#include "model/step_index.h"

namespace stepwatch::msprof {
namespace {

/// Deeper ranges keep their bare names, as in msprof-analyze.
constexpr std::uint32_t kDeepestPath = 99;

Nanos start_of(const Range& range) { return range.host.start; }
Nanos start_of(const Mark& mark) { return mark.host; }

/// The events that the recipe looks at, in start order and with their names moved to `names`.
template <class Event>
std::vector<Event> take(const std::vector<Event>& events, const Profile& profile, StepBounds window,
                        StringPool& names, Warnings& warnings) {
  std::vector<Event> taken;
  taken.reserve(events.size());
  std::vector<std::optional<NameId>> moved(profile.names.size());
  for (Event event : events) {
    if (!window.includes(start_of(event))) continue;
    const std::string_view name = profile.names[event.label.name];
    if (!event.is_stream_ordered) {
      warnings.add(Problem::kIgnoredAnnotation, name);
      continue;
    }
    std::optional<NameId>& id = moved[index_of(event.label.name)];
    if (!id) id = names.intern(name);
    event.label.name = *id;
    taken.push_back(event);
  }
  const auto start = [](const Event& event) { return start_of(event); };
  if (!std::ranges::is_sorted(taken, {}, start)) std::ranges::stable_sort(taken, {}, start);
  return taken;
}

void name_by_path(std::vector<Range>& ranges, StringPool& names) {
  const Nesting nesting = nest(ranges);
  std::vector<std::uint32_t> depths(ranges.size(), 1);
  std::unordered_map<std::uint64_t, NameId> paths;
  for (const std::uint32_t i : nesting.order) {
    const std::uint32_t parent = nesting.parent[i];
    if (parent == Nesting::kNoParent) continue;
    depths[i] = depths[parent] + 1;
    if (depths[i] > kDeepestPath) continue;
    const NameId outer = ranges[parent].label.name;
    NameId& name = ranges[i].label.name;
    const auto [path, is_new] = paths.try_emplace((index_of(outer) << 32) | index_of(name));
    if (is_new) path->second = names.intern(fmt::format("{}::{}", names[outer], names[name]));
    name = path->second;
  }
}

void number_repeats(std::vector<Span>& spans, std::size_t name_count) {
  std::vector<Span*> by_step;
  by_step.reserve(spans.size());
  for (Span& span : spans) by_step.push_back(&span);
  std::ranges::stable_sort(by_step, {}, &Span::step);
  std::vector<Span*> latest(name_count);
  for (Span* span : by_step) {
    Span* before = std::exchange(latest[index_of(span->name)], span);
    if (before == nullptr || before->step != span->step) continue;
    before->is_last_repeat = false;
    before->repeat = before->repeat.value_or(0);
    span->repeat = before->repeat.value_or(0) + 1;
  }
}

}  // namespace

RankSpans find_spans(const Profile& profile, const Batch& events, StepBounds window,
                     const Options& options, Warnings& warnings) {
  RankSpans result;
  StringPool& names = result.names;
  const PairedMarks marks = pair_marks(take(events.marks, profile, window, names, warnings), names);
  for (const Mark& mark : marks.unpaired) {
    const std::string_view name = names[mark.label.name];
    if (is_pair_half(name)) warnings.add(Problem::kUnmatchedMark, name);
  }
  std::vector<Range> ranges = take(events.ranges, profile, window, names, warnings);
  if (options.current_mstx_form) name_by_path(ranges, names);
  for (const OpenRange& range : profile.open_ranges) {
    if (window.includes(range.start)) {
      warnings.add(Problem::kInvalidEvent,
                   fmt::format("{} never ends", profile.names[range.label.name]));
    }
  }

  result.has_step_zero = std::ranges::count(profile.steps, 0, &Step::id) > 0;
  const StepIndex steps(profile.steps);
  const auto add = [&](const Range& range, std::optional<Nanos> framework) {
    const Step* step = steps.first_touching(range.host.start);
    if (step == nullptr) warnings.add(Problem::kOutsideSteps, names[range.label.name]);
    result.spans.push_back({.name = range.label.name,
                            .step = step != nullptr ? step->id : kOutsideSteps,
                            .durations = {framework, range.host.length(), range.marker_ns}});
  };
  result.spans.reserve(marks.ranges.size() + ranges.size());
  for (const Range& pair : marks.ranges) add(pair, pair.framework_ns);
  for (const Range& range : ranges) add(range, 0);  // Scripts expect 0 here, not NULL.
  number_repeats(result.spans, names.size());

  if (result.spans.empty())
    warnings.add(Problem::kNoRecipeData, "no MSTX ranges or pairs of marks");
  return result;
}

}  // namespace stepwatch::msprof
