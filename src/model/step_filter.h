#pragma once

#include <memory>
#include <span>
#include <utility>
#include <vector>

#include "base/selection.h"
#include "model/sink.h"
#include "model/step_index.h"

namespace stepwatch {

/// What a choice of steps means for events: one counts if it begins in a selected step.
class StepFilter {
 public:
  StepFilter(std::span<const Step> steps, Selection selection)
      : steps_(steps), selection_(std::move(selection)) {}

  /// All of them, selected or not.
  const StepIndex& steps() const { return steps_; }
  const Selection& selection() const { return selection_; }
  bool includes(Nanos time) const {
    return selection_.is_everything() || selection_.contains(steps_.id_at(time));
  }
  /// When the selected steps ran, in start order.
  std::vector<Interval> selected_times() const;

 private:
  StepIndex steps_;
  Selection selection_;
};

/// Removes the other tasks, with what is known of them. `is_kept` sees each once, in order.
void keep_tasks_if(Profile& profile, const std::function<bool(const DeviceTask&)>& is_kept);

/// Shows `sink` only what belongs to the selected steps, in batches without nesting. Memory events
/// stay, since a level depends on all that came before.
std::unique_ptr<EventSink> keep_steps(Profile& profile, const Selection& steps,
                                      const ProfileSink& sink);

}  // namespace stepwatch
