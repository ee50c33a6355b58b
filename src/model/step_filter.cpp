#include "model/step_filter.h"

#include <cassert>

namespace stepwatch {
namespace {

class FilteringSink final : public EventSink {
 public:
  FilteringSink(Profile& profile, const Selection& steps) : filter_(profile.steps, steps) {
    std::erase_if(profile.steps, [&](const Step& step) { return !steps.contains(step.id); });
    std::erase_if(profile.recoveries,
                  [&](const Recovery& one) { return !steps.contains(one.step); });
    keep_selected(profile.open_ranges);
    keep_selected(profile.host_collectives);
    keep_selected(profile.lost_launches);
    keep_selected(profile.host_waits);
    keep_selected(profile.blocking_calls);
    keep_tasks(profile);
  }

  void send_to(std::unique_ptr<EventSink> sink) { sink_ = std::move(sink); }

  void add(Batch& batch) override {
    assert(batch.nesting.empty());
    keep_selected(batch.ranges);
    keep_selected(batch.marks);
    keep_selected(batch.launches);
    for (Launch& launch : batch.launches) {
      if (launch.site != kNoLaunch) launch.site = new_sites_[launch.site];
    }
    sink_->add(batch);
  }
  void finish() override { sink_->finish(); }

 private:
  static Nanos start_of(const Interval& time) { return time.start; }
  static Nanos start_of(const Mark& mark) { return mark.host; }
  static Nanos start_of(const OpenRange& range) { return range.start; }
  static Nanos start_of(const LostLaunch& launch) { return launch.site.time; }
  static Nanos start_of(const HostCollective& one) { return one.anchor(); }
  static Nanos start_of(const auto& event) { return event.host.start; }

  template <class Event>
  void keep_selected(std::vector<Event>& events) const {
    std::erase_if(events, [&](const Event& event) { return !filter_.includes(start_of(event)); });
  }

  void keep_tasks(Profile& profile) {
    for (const LaunchSite& site : std::exchange(profile.launch_sites, {})) {
      const bool is_kept = filter_.includes(site.time);
      new_sites_.push_back(is_kept ? static_cast<LaunchIndex>(profile.launch_sites.size())
                                   : kNoLaunch);
      if (is_kept) profile.launch_sites.push_back(site);
    }
    keep_tasks_if(profile, [&](const DeviceTask& task) {
      return task.launch != kNoLaunch && new_sites_[task.launch] != kNoLaunch;
    });
    for (DeviceTask& task : profile.tasks) task.launch = new_sites_[task.launch];
  }

  StepFilter filter_;
  std::vector<LaunchIndex> new_sites_;
  std::unique_ptr<EventSink> sink_;
};

}  // namespace

std::vector<Interval> StepFilter::selected_times() const {
  std::vector<Interval> times;
  for (const Step& step : steps_.steps()) {
    if (selection_.contains(step.id)) times.push_back(step.host);
  }
  return times;
}

void keep_tasks_if(Profile& profile, const std::function<bool(const DeviceTask&)>& is_kept) {
  const auto tasks = std::exchange(profile.tasks, {});
  const auto collectives = std::exchange(profile.task_collectives, {});
  for (std::size_t i = 0; i < tasks.size(); ++i) {
    if (!is_kept(tasks[i])) continue;
    if (const auto known = collectives.find(i); known != collectives.end()) {
      profile.task_collectives[profile.tasks.size()] = known->second;
    }
    profile.tasks.push_back(tasks[i]);
  }
}

std::unique_ptr<EventSink> keep_steps(Profile& profile, const Selection& steps,
                                      const ProfileSink& sink) {
  if (steps.is_everything()) return sink(profile);
  auto filter = std::make_unique<FilteringSink>(profile, steps);
  std::unique_ptr<EventSink> events = sink(profile);
  if (events == nullptr) return nullptr;
  filter->send_to(std::move(events));
  return filter;
}

}  // namespace stepwatch
