#include "analysis/memory/memory_levels.h"

#include <algorithm>

namespace stepwatch {

MemoryLevels::MemoryLevels(const Profile& profile, const StepFilter& steps,
                           std::function<void(const MemoryEvent&)> on_level)
    : on_level_(std::move(on_level)),
      blocks_(std::bind_front(&MemoryLevels::change, this)),
      last_activity_(profile.extent.value_or(Interval{}).end) {
  if (steps.selection().is_everything()) {
    shown_until_ = INT64_MAX;
  } else {
    ahead_ = steps.selected_times();
    std::ranges::sort(ahead_, std::greater{});
  }
}

void MemoryLevels::add(std::span<const MemoryEvent> events) {
  for (const MemoryEvent& event : events) {
    advance_to(event.time);
    // That all is given back in the end says nothing.
    if (event.action != MemoryEvent::Action::kEndProcess || event.time < last_activity_)
      blocks_.add(event);
  }
}

Nanos MemoryLevels::finish() {
  advance_to(kMaxTime);
  return std::min(shown_until_, last_activity_);
}

void MemoryLevels::change(const MemoryEvent& block, const MemoryEvent& now, Bytes bytes) {
  const Key key({block.device, block.domain}, block.is_heap);
  Level& level = levels_[key];
  level.now = std::max<Bytes>(0, saturating_add(level.now, bytes));
  if (now.time < shown_until_) report(key, level, now.time);
}

void MemoryLevels::advance_to(Nanos time) {
  for (; !ahead_.empty() && ahead_.back().start <= time; ahead_.pop_back()) {
    const auto [start, end] = ahead_.back();
    if (start > shown_until_) {
      for (auto& [key, level] : levels_) report(key, level, start);
    }
    shown_until_ = std::max(shown_until_, end);
  }
}

void MemoryLevels::report(const Key& key, Level& level, Nanos time) const {
  if (std::exchange(level.reported, level.now) == level.now) return;
  const auto& [pool, is_heap] = key;
  on_level_({.time = time,
             .action = MemoryEvent::Action::kUsage,
             .is_heap = is_heap,
             .domain = pool.second,
             .device = pool.first,
             .bytes = level.now});
}

}  // namespace stepwatch
