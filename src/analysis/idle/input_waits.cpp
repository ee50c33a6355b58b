#include "analysis/idle/input_waits.h"

#include <algorithm>
#include <map>

#include "analysis/comm/collectives.h"
#include "analysis/ranges/chores.h"

namespace stepwatch {

void InputRanges::look_at(NameId name) {
  answers_.resize(names_->size());
  answers_[index_of(name)] = is_input_range((*names_)[name]) ? Answer::kYes : Answer::kNo;
}

void InputWaits::add(std::span<const Range> ranges) {
  for (const Range& range : ranges) {
    if (!input_ranges_.has(range.label)) continue;
    // Another thread fetches ahead, and holds nothing up.
    const Step* step = steps_->containing(range.host.start);
    if (step != nullptr && step->thread.value_or(range.label.thread) == range.label.thread)
      fetches_.push_back({range.host, range.marker_ns, range.label.name, step->id});
  }
}

Idleness InputWaits::finish(std::span<const StepFigures> figures,
                            const Communicating& communicating, std::vector<IdlePlace>& places) && {
  std::ranges::sort(fetches_, {},
                    [](const Fetch& one) { return std::pair(one.host.start, -one.host.end); });
  Idleness idleness;
  std::map<NameId, std::uint32_t> known;
  for (auto fetch = fetches_.begin(); fetch != fetches_.end();) {
    // Of several inside each other, one that was timed on the stream tells most.
    const auto after = std::find_if(fetch + 1, fetches_.end(), [&](const Fetch& one) {
      return one.host.start >= fetch->host.end;
    });
    const auto timed = std::find_if(fetch, after, [](const Fetch& one) { return one.on_stream; });
    const Fetch one = timed != after ? *timed : *fetch;
    fetch = after;
    const auto step = std::ranges::lower_bound(figures, one.step, {}, &StepFigures::step);
    if (step == figures.end() || step->step != one.step) continue;
    const Interval host{by_host_clock(one.host.start, profile_->origin),
                        by_host_clock(one.host.end, profile_->origin)};
    const Nanos start = std::max(host.start, step->window_start);
    const Nanos length = std::min(
        step->length(), one.on_stream ? *one.on_stream - communicating.on_stream(one.host)
                                      : host.end - start - communicating.on_host(one.host));
    if (length <= 0) continue;
    idleness.lulls.push_back({start, length, IdleReason::kInput});
    const auto [place, is_new] = known.try_emplace(one.name, places.size());
    if (is_new) places.push_back({IdleReason::kInput, std::string(profile_->names[one.name])});
    idleness.cells.push_back({one.step, place->second, length});
  }
  return idleness;
}

}  // namespace stepwatch
