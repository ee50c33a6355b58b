#pragma once

#include <functional>
#include <map>
#include <span>
#include <vector>

#include "analysis/memory/memory_blocks.h"
#include "model/step_filter.h"

namespace stepwatch {

/// Turns memory events into usages: one for each change of a pool's level within the selected
/// steps, and one where a step begins if the level has changed since.
class MemoryLevels {
 public:
  MemoryLevels(const Profile& profile, const StepFilter& steps,
               std::function<void(const MemoryEvent&)> on_level);
  MemoryLevels(const MemoryLevels&) = delete;
  MemoryLevels& operator=(const MemoryLevels&) = delete;
  ~MemoryLevels() = default;

  void add(std::span<const MemoryEvent> events);
  /// Returns until when the last levels hold.
  Nanos finish();

 private:
  using Key = std::pair<PoolKey, bool>;

  struct Level {
    Bytes now = 0;
    Bytes reported = 0;
  };

  void change(const MemoryEvent& block, const MemoryEvent& now, Bytes bytes);
  void advance_to(Nanos time);
  void report(const Key& key, Level& level, Nanos time) const;

  std::function<void(const MemoryEvent&)> on_level_;
  MemoryBlocks blocks_;
  std::map<Key, Level> levels_;
  /// The selected steps that have not begun, latest first, and the end of those that have.
  std::vector<Interval> ahead_;
  Nanos shown_until_ = INT64_MIN;
  Nanos last_activity_ = 0;
};

}  // namespace stepwatch
