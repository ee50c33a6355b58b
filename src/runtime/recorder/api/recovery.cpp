// The C interface: recoveries. They go into the header, where they outlast dropped chunks and
// `status` finds them.

#include <atomic>

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/recorder.h"
#include "stepwatch/stepwatch.h"

namespace recorder = stepwatch::recorder;
using stepwatch::recording::kMostRecoveries;
using stepwatch::recording::RecoveryEntry;

void stepwatch_report_recovery(const stepwatch_recovery* recovery) noexcept {
  if (recorder::activity::is_idle() || recovery == nullptr || recovery->size < sizeof *recovery)
    return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_report_recovery, recovery);
  RecoveryEntry entry = {
      0, recovery->number, recovery->step, recovery->rank, recovery->cost_ns, recovery->bytes};
  recorder::fill(entry.cause, recorder::name_from(recovery->cause));
  recorder::fill(entry.outcome, recorder::name_from(recovery->outcome));
  recorder::fill(entry.reason, recorder::name_from(recovery->reason));
  recorder::with_lane(recorder::domains::kProcess, [&](recorder::Lane& lane) {
    static constinit std::atomic<std::uint64_t> count = 0;
    const std::uint64_t serial = ++count;
    RecoveryEntry& slot = lane.header().recoveries[serial % kMostRecoveries];
    recorder::publish(slot.serial, 0);
    slot = entry;
    recorder::publish(slot.serial, serial);
  });
}
