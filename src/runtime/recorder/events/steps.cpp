#include "runtime/recorder/events/steps.h"

#include <algorithm>
#include <atomic>

#include "runtime/recorder/recorder.h"
#include "runtime/recorder/vitals/vitals.h"

namespace stepwatch::recorder::steps {
namespace {

using recording::kNone;
using recording::StepEnd;
using recording::StepRecord;

constinit std::atomic<std::int64_t> next_number = 0;
/// Covers a step that began just as the level went off.
constinit std::atomic<bool> was_interrupted = false;
constinit std::atomic<bool> has_ended_one = false;
constinit std::atomic<std::uint32_t> step_lane = 0;
constinit std::atomic<std::int64_t> details_left = 0;
constinit std::atomic<bool> is_in_detail = false;

void count_detailed_step() {
  is_in_detail = details_left > 0;
  if (is_in_detail) --details_left;
}

/// Of the step, or the pause between two, that ends at `time`.
void note_length(recording::Header& header, Ticks time) {
  recording::Progress& progress = header.progress;
  Ticks& longest = header.pulse.longest_step;
  const bool was_in_step = observe(progress.is_between_steps) == 0;
  if (was_in_step ? has_ended_one.exchange(true) : observe(longest) > 0)
    publish(longest, std::max(observe(longest), time - observe(progress.step_began)));
}

}  // namespace

void pass(const Boundary& boundary) noexcept {
  if (boundary.number >= 0 && boundary.number < INT64_MAX)
    next_number = boundary.number.value_or(0);
  const std::int64_t number = boundary.begins_step ? next_number++ : kNone;
  if (boundary.begins_step) count_detailed_step();
  // Opens the session, which settles the level.
  const bool is_first = with_lane(domains::kProcess, false, [&](Lane& lane) {
    return boundary.begins_step && observe(lane.header().progress.step) == kNone;
  });
  if (is_first) note_steps();
  const bool counts_steps = activity::has(activity::kCountsSteps);
  const bool was_on = activity::level() != Level::kOff;
  const StepEnd end =
      was_interrupted.exchange(false) ? std::max(boundary.end, StepEnd::kCut) : boundary.end;
  const recording::VitalsRecord vitals = vitals::turn(was_on ? number : kNone);
  Ticks time = boundary.time.value_or(now());
  with_lane(domains::kProcess, [&](Lane& lane) {
    time = std::min(std::max(time, observe(lane.header().progress.step_began) + 1), now());
    if (vitals.step != kNone && end == StepEnd::kFinished) lane.put(vitals);
    // It has to be finished before a temporary level switches the level off.
    if (was_on && counts_steps) lane.put(StepRecord{time, kNone, end});
  });
  if (counts_steps) advance_level_plan(boundary.begins_step);

  with_lane(domains::kProcess, [&](Lane& lane) {
    if (activity::level() != Level::kOff) lane.put(StepRecord{time, number, end});
    // The last step stays in the header, so that `status` can tell how far the process got.
    recording::Progress& progress = lane.header().progress;
    note_length(lane.header(), time);
    publish(progress.step_began, time);
    publish(progress.is_between_steps, number == kNone ? 1 : 0);
    if (number == kNone) return;
    publish(progress.step, number);
    publish(progress.step_thread, lane.thread_id());
    step_lane = lane.index();
  });
}

void interrupt(Ticks time) noexcept {
  was_interrupted = true;
  with_lane(domains::kProcess,
            [&](Lane& lane) { lane.put(StepRecord{time, kNone, StepEnd::kCut}); });
}

void ask_for_detail(std::int64_t count) noexcept { details_left = count; }

bool is_detailed() noexcept { return is_in_detail; }

std::int64_t latest_number() noexcept { return std::max<std::int64_t>(next_number - 1, 0); }

std::uint32_t latest_lane() noexcept { return step_lane; }

void count_from_zero() noexcept { next_number = 0; }

}  // namespace stepwatch::recorder::steps
