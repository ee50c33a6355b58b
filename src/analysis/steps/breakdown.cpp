#include "analysis/steps/breakdown.h"

#include <map>

#include "base/interval_set.h"

namespace stepwatch {
namespace {

struct Activity {
  StepFigures figures;
  std::vector<Interval> compute;
  std::vector<Interval> communication;
  std::vector<Interval> tasks;
};

StepFigures measure(Activity activity, bool has_device) {
  StepFigures& figures = activity.figures;
  figures.collectives = std::ssize(activity.communication);
  const IntervalSet communication(std::move(activity.communication));
  figures.times.communication = communication.length();
  if (!has_device) return figures;

  figures.compute_tasks = std::ssize(activity.compute);
  const IntervalSet compute(std::move(activity.compute));
  figures.times.compute = compute.length();
  figures.times.overlap = compute.overlap(communication);
  std::optional<Interval> extent;
  for (const Interval& task : activity.tasks) extent = hull(extent, task);
  if (extent) {
    figures.device_extent = extent->length();
    figures.times.idle = extent->length() - union_length(activity.tasks);
  }
  return figures;
}

}  // namespace

std::optional<StepId> step_of(const DeviceTask& task, const Profile& profile,
                              const StepIndex& steps) {
  if (task.launch == kNoLaunch) return std::nullopt;
  return steps.id_at(profile.launch_sites[task.launch].time);
}

std::vector<StepFigures> break_down(const Profile& profile, const StepIndex& steps,
                                    std::span<const Collective> collectives) {
  std::map<std::optional<StepId>, Activity> activities;
  const auto open = [&](std::optional<StepId> id, Interval host) {
    StepFigures& figures = activities[id].figures;
    figures = {.step = id, .start = host.start + profile.origin.time_base};
    figures.times.host = host.length();
  };
  for (const Step& step : steps.steps()) {
    if (step.is_finished) open(step.id, step.host);
  }
  if (profile.steps.empty()) open(std::nullopt, profile.extent.value_or(Interval{}));

  for (const DeviceTask& task : profile.tasks) {
    const auto step = activities.find(step_of(task, profile, steps));
    if (step == activities.end()) continue;
    step->second.tasks.push_back(task.device);
    if (task.kind == TaskKind::kCompute) step->second.compute.push_back(task.device);
  }
  for (const Collective& collective : collectives) {
    const auto step = activities.find(collective.step);
    if (step != activities.end()) step->second.communication.push_back(collective.time);
  }

  std::vector<StepFigures> figures;
  for (auto& [id, activity] : activities) {
    figures.push_back(measure(std::move(activity), !profile.tasks.empty()));
  }
  return figures;
}

}  // namespace stepwatch
