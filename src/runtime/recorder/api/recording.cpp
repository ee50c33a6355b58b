// The C interface: starting, stopping and steps.

#include <optional>
#include <string>

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/events/steps.h"
#include "runtime/recorder/inject/forward.h"
#include "runtime/recorder/inject/msprof.h"
#include "runtime/recorder/inject/nccl.h"
#include "runtime/recorder/recorder.h"
#include "runtime/recorder/vitals/device_vitals.h"
#include "runtime/recorder/vitals/vitals.h"
#include "stepwatch/stepwatch.h"

namespace recorder = stepwatch::recorder;
namespace activity = recorder::activity;
namespace forward = recorder::forward;

namespace {

[[gnu::constructor]] void on_load() {
  if (recorder::find_first_copy()) {
    recorder::inject::nccl::yield_to_first_copy();
    return recorder::under_control([] { activity::set(activity::kLaterCopy, true); });
  }
  recorder::initialise();
  forward::initialise();
  recorder::inject::msprof::attach();
}

void pass_on(const recorder::steps::Boundary& boundary) noexcept {
  if (activity::has(activity::kTools)) forward::step(boundary.begins_step);
  if (activity::has(activity::kRecording)) recorder::steps::pass(boundary);
}

}  // namespace

int stepwatch_start(const char* folder, const stepwatch_options* options) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_start, folder, options);
  return recorder::start(folder, recorder::complete(options));
}

void stepwatch_stop() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_stop);
  recorder::stop();
}

void stepwatch_before_exit(int status) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_before_exit, status);
  recorder::note_exit(status);
}

int stepwatch_is_recording() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_is_recording);
  return activity::has(activity::kRecording) ? 1 : 0;
}

void stepwatch_set_rank(int64_t rank, int64_t world_size) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_set_rank, rank, world_size);
  recorder::set_rank_info(rank, world_size);
}

size_t stepwatch_run_id(char* buffer, size_t size) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_run_id, buffer, size);
  const std::string whole = recorder::run_id();
  const std::string_view id =
      recorder::shorten(whole, sizeof stepwatch::recording::Identity::run - 1);
  if (buffer != nullptr && size > 0) buffer[id.copy(buffer, size - 1)] = '\0';
  return id.size();
}

uint64_t stepwatch_ticks() noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_ticks);
  return activity::has(activity::kRecording) ? recorder::now() : 0;
}

void stepwatch_step() noexcept { stepwatch_step_at(0, STEPWATCH_NEXT_STEP); }

void stepwatch_step_end() noexcept { stepwatch_step_at(0, STEPWATCH_NO_STEP); }

void stepwatch_step_numbered(int64_t number) noexcept {
  if (activity::ignores_steps()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_step_numbered, number);
  pass_on({.number = number});
}

void stepwatch_step_at(uint64_t ticks, int boundary) noexcept {
  if (activity::ignores_steps()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_step_at, ticks, boundary);
  using stepwatch::recording::StepEnd;
  recorder::steps::Boundary passed{.time = ticks != 0 ? std::optional(ticks) : std::nullopt};
  switch (boundary) {
    case STEPWATCH_NEXT_STEP: break;
    case STEPWATCH_REPEAT_STEP:
      passed.end = StepEnd::kCut;
      passed.number = recorder::steps::latest_number();
      break;
    case STEPWATCH_FIRST_STEP:
      passed.end = StepEnd::kVoid;
      passed.number = 0;
      break;
    case STEPWATCH_ABANDON_STEP: passed.end = StepEnd::kCut; [[fallthrough]];
    default: passed.begins_step = false;
  }
  pass_on(passed);
}

void stepwatch_step_input(int64_t elements) noexcept {
  if (activity::is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_step_input, elements);
  recorder::vitals::add_input(elements);
}

void stepwatch_watch_device(int32_t driver, int32_t device) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_watch_device, driver, device);
  recorder::vitals::watch_device(driver, device);
}
