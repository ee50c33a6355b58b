#include "export/outline.h"

#include <algorithm>
#include <utility>

#include "analysis/comm/collectives.h"
#include "model/step_filter.h"

namespace stepwatch {
namespace {

/// Viewers drop what lies before zero, so every kind of event counts for the start.
class Outliner final : public EventSink {
 public:
  Outliner(const Profile& profile, bool with_memory, ResultSink<Outline> on_outline)
      : with_memory_(with_memory),
        on_outline_(std::move(on_outline)),
        origin_(profile.origin),
        outline_{.groups = list_groups(profile)} {
    outline_.collectives = keep_collectives(
        list_collectives(profile, StepIndex(profile.steps), outline_.kinds), origin_);
    for (const Step& step : profile.steps) {
      outline_.steps.push_back(step.id);
      see(step.host.start);
    }
    for (const OpenRange& range : profile.open_ranges) see(range.start);
    for (const DeviceTask& task : profile.tasks) see(task.device.start);
    for (const LostLaunch& launch : profile.lost_launches) see(launch.site.time);
  }

  void add(Batch& batch) override {
    for (const Range& range : batch.ranges) see(range.host.start);
    for (const Mark& mark : batch.marks) see(mark.host);
    for (const Launch& launch : batch.launches) see(launch.host.start);
    if (with_memory_ && !batch.memory.empty()) see(batch.memory.front().time);
  }

  void finish() override {
    if (first_) outline_.start = by_host_clock(*first_, origin_);
    on_outline_(std::move(outline_));
  }

 private:
  void see(Nanos time) { first_ = std::min(time, first_.value_or(time)); }

  bool with_memory_;
  ResultSink<Outline> on_outline_;
  Origin origin_;
  Outline outline_;
  std::optional<Nanos> first_;
};

}  // namespace

std::unique_ptr<EventSink> make_outline(Profile& profile, const Selection& steps,
                                        ResultSink<Outline> on_outline) {
  return keep_steps(profile, steps, [&](const Profile& kept) {
    return std::make_unique<Outliner>(kept, steps.is_everything(), std::move(on_outline));
  });
}

}  // namespace stepwatch
