#include "model/launch_times.h"

#include <utility>

namespace stepwatch {

StepThreads::StepThreads(const Profile& profile, const StepIndex& steps)
    : profile_(&profile), steps_(&steps) {
  for (ThreadIndex i = 0; i < profile.threads.size(); ++i) {
    const Thread& thread = profile.threads[i];
    if (thread.process && thread.process == thread.id) usual_[thread.process] = i;
  }
  for (const Step& step : steps.steps()) {
    if (step.thread) usual_[profile.threads[*step.thread].process] = step.thread;
  }
}

std::optional<ThreadIndex> StepThreads::served_by(const LaunchSite& launch) {
  const Thread& thread = profile_->threads[launch.thread];
  if (!thread.is_autograd) return std::nullopt;
  const Step* step = steps_->containing(launch.time);
  const bool step_is_own =
      step != nullptr && step->thread && profile_->threads[*step->thread].process == thread.process;
  return step_is_own ? step->thread : usual_[thread.process];
}

LaunchTimes::LaunchTimes(const Profile& profile, std::span<const Launch> launches) {
  const StepIndex steps(profile.steps);
  StepThreads step_threads(profile, steps);
  std::vector<std::vector<Interval>> calls(profile.threads.size());
  for (const Launch& launch : launches) {
    if (!launch.name) continue;
    calls[launch.thread].push_back(launch.host);
    if (const auto served = step_threads.served_by({launch.host.start, launch.thread})) {
      calls[*served].push_back(launch.host);
    }
  }
  for (std::vector<Interval>& of_thread : calls) threads_.emplace_back(std::move(of_thread));
}

}  // namespace stepwatch
