// The C interface: memory.

#include "runtime/recorder/events.h"
#include "runtime/recorder/first_copy.h"
#include "runtime/recorder/inject/forward.h"
#include "runtime/recorder/names.h"
#include "stepwatch/stepwatch.h"

namespace record = stepwatch::record;
namespace activity = record::activity;
namespace forward = record::forward;
using activity::is_idle;
using record::name_from;
using record::domains::from_handle;
using stepwatch::recording::MemoryAction;

namespace {

void change_memory(stepwatch_domain domain, const record::MemoryChange& change) noexcept {
  if (activity::has(activity::kTools)) forward::note_memory(from_handle(domain), change);
  record::note_memory(from_handle(domain), change);
}

}  // namespace

void stepwatch_heap_register(stepwatch_domain domain, int32_t device, const void* address,
                             uint64_t size) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_heap_register, domain, device, address, size);
  change_memory(domain, {MemoryAction::kRegisterHeap, address, size, device});
}

void stepwatch_heap_unregister(stepwatch_domain domain, const void* address) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_heap_unregister, domain, address);
  change_memory(domain, {MemoryAction::kUnregisterHeap, address});
}

void stepwatch_region_register(stepwatch_domain domain, int32_t device, const void* address,
                               uint64_t size, const char* name) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_region_register, domain, device, address, size, name);
  change_memory(domain, {MemoryAction::kRegisterRegion, address, size, device, name_from(name)});
}

void stepwatch_region_unregister(stepwatch_domain domain, const void* address) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_region_unregister, domain, address);
  change_memory(domain, {MemoryAction::kUnregisterRegion, address});
}

void stepwatch_memory_usage(stepwatch_domain domain, int32_t device, uint64_t in_use, uint64_t peak,
                            uint64_t reserved) noexcept {
  if (is_idle()) return;
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_memory_usage, domain, device, in_use, peak, reserved);
  const record::DomainId id = from_handle(domain);
  record::with_lane(id, [&](record::Lane& lane) {
    const auto put = [&, slot = lane.slot_of(id, "")](MemoryAction action, uint64_t address,
                                                      uint64_t size) {
      lane.put(
          stepwatch::recording::MemoryRecord{record::now(), address, size, device, slot, action});
    };
    put(MemoryAction::kUsage, peak, in_use);
    if (reserved > 0) put(MemoryAction::kRegisterHeap, 0, reserved);
  });
}
