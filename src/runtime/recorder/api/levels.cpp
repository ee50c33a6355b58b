// The C interface: levels, and the launches that they switch on.

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/launches.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/events/steps.h"
#include "runtime/recorder/inject/msprof.h"
#include "runtime/recorder/levels/subscribers.h"
#include "runtime/recorder/recorder.h"
#include "stepwatch/stepwatch.h"

namespace recorder = stepwatch::recorder;
namespace activity = recorder::activity;

namespace {

[[gnu::noinline]] uint64_t now_in_general() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_now);
  stepwatch_find_profiler();
  recorder::under_control([] { activity::set(activity::kFirstLaunch, false); });
  // A process that reports nothing but launches needs its session to hear of the level.
  recorder::with_lane(recorder::domains::kProcess, [](recorder::Lane&) {});
  return activity::has(activity::kLaunches) ? recorder::now() : 0;
}

}  // namespace

int stepwatch_level() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_level);
  return static_cast<int>(activity::level());
}

void stepwatch_set_level(int level) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_set_level, level);
  if (level >= STEPWATCH_OFF && level <= STEPWATCH_L1) {
    recorder::set_level(static_cast<recorder::Level>(level));
  }
}

int stepwatch_is_detailed_step() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_is_detailed_step);
  return recorder::steps::is_detailed() ? 1 : 0;
}

uint64_t stepwatch_subscribe(stepwatch_level_callback callback, void* user) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_subscribe, callback, user);
  stepwatch_find_profiler();
  return recorder::subscribers::add(callback, user);
}

void stepwatch_unsubscribe(uint64_t subscription) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_unsubscribe, subscription);
  recorder::subscribers::remove(subscription);
}

int stepwatch_find_profiler() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_find_profiler);
  return recorder::inject::msprof::attach() ? 1 : 0;
}

uint64_t stepwatch_now() noexcept {
  if (activity::ignores_launches()) return 0;
  if (activity::has(activity::kFirstLaunch | activity::kLaterCopy)) return now_in_general();
  return recorder::now();
}

int stepwatch_report_launch(const char* name, size_t length, uint64_t start, uint64_t end,
                            const stepwatch_launch_details* details) noexcept {
  if (activity::ignores_launches()) return 0;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_report_launch, name, length, start, end, details);
  if (start == 0 || end < start) return 0;
  const bool has_details = details != nullptr && details->size >= sizeof *details;
  const recorder::LaunchReport launch{recorder::name_from(name, length), start, end,
                                      has_details ? details : nullptr};
  const bool is_recorded = recorder::record_launch(launch);
  const bool is_passed_on =
      activity::has(activity::kProfiler) && recorder::inject::msprof::report(launch);
  return is_recorded || is_passed_on ? 1 : 0;
}
