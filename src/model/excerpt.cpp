#include "model/excerpt.h"

#include <memory>
#include <utility>

#include "model/step_index.h"

namespace stepwatch {
namespace {

class Window {
 public:
  Window(const Profile& profile, Selection selection)
      : steps_(profile.steps), selection_(std::move(selection)) {}

  bool includes(Nanos time) const { return selection_.contains(steps_.id_at(time)); }

  template <class Event>
  void filter(std::vector<Event>& events) const {
    std::erase_if(events, [&](const Event& event) { return !includes(start_of(event)); });
  }

 private:
  static Nanos start_of(const Mark& mark) { return mark.host; }
  static Nanos start_of(const OpenRange& range) { return range.start; }
  static Nanos start_of(const NestedRange& nested) { return nested.range.host.start; }
  static Nanos start_of(const auto& event) { return event.host.start; }

  StepIndex steps_;
  Selection selection_;
};

void keep_tasks(Profile& profile, const Window& window) {
  std::vector<LaunchIndex> places;
  for (const Launch& launch : std::exchange(profile.launches, {})) {
    const bool is_kept = window.includes(launch.host.start);
    places.push_back(is_kept ? static_cast<LaunchIndex>(profile.launches.size()) : kNoLaunch);
    if (is_kept) profile.launches.push_back(launch);
  }
  const auto tasks = std::exchange(profile.tasks, {});
  const auto collectives = std::exchange(profile.task_collectives, {});
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (tasks[i].launch == kNoLaunch || places[tasks[i].launch] == kNoLaunch) continue;
    if (const auto known = collectives.find(i); known != collectives.end()) {
      profile.task_collectives[profile.tasks.size()] = known->second;
    }
    profile.tasks.emplace_back(tasks[i]).launch = places[tasks[i].launch];
  }
}

}  // namespace

void keep_steps(Profile& profile, const Selection& steps) {
  if (steps.is_everything()) return;
  const auto window = std::make_shared<const Window>(profile, steps);
  std::erase_if(profile.steps, [&](const Step& step) { return !steps.contains(step.id); });
  std::erase_if(profile.recoveries, [&](const Recovery& one) { return !steps.contains(one.step); });
  window->filter(profile.ranges);
  window->filter(profile.open_ranges);
  window->filter(profile.marks);
  window->filter(profile.host_collectives);
  keep_tasks(profile, *window);
  if (!profile.bulk) return;
  profile.bulk->read = [window, read = profile.bulk->read](Profile& whole, const BatchSink& sink) {
    read(whole, [&](Batch batch) {
      window->filter(batch.ranges);
      window->filter(batch.marks);
      window->filter(batch.launches);
      sink(batch);
    });
  };
}

}  // namespace stepwatch
