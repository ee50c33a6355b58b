// The C interface: recoveries. They go into the header, where they outlast dropped chunks and
// `status` finds them.

#include <atomic>

#include "runtime/recorder/first_copy.h"
#include "runtime/recorder/names.h"
#include "runtime/recorder/recorder.h"
#include "stepwatch/stepwatch.h"

namespace record = stepwatch::record;
using stepwatch::recording::kMostRecoveries;
using stepwatch::recording::RecoveryEntry;

void stepwatch_report_recovery(const stepwatch_recovery* recovery) noexcept {
  if (record::activity::is_idle() || recovery == nullptr || recovery->size < sizeof *recovery)
    return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_report_recovery, recovery);
  RecoveryEntry entry = {
      0, recovery->number, recovery->step, recovery->rank, recovery->cost_ns, recovery->bytes};
  record::fill(entry.cause, record::name_from(recovery->cause));
  record::fill(entry.outcome, record::name_from(recovery->outcome));
  record::fill(entry.reason, record::name_from(recovery->reason));
  record::with_lane(record::domains::kProcess, [&](record::Lane& lane) {
    static constinit std::atomic<std::uint64_t> count = 0;
    const std::uint64_t serial = ++count;
    RecoveryEntry& slot = lane.header().recoveries[serial % kMostRecoveries];
    record::publish(slot.serial, 0);
    slot = entry;
    record::publish(slot.serial, serial);
  });
}
