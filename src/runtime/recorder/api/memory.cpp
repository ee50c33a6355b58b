// The C interface: memory.

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/events.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/inject/forward.h"
#include "stepwatch/stepwatch.h"

namespace recorder = stepwatch::recorder;
namespace activity = recorder::activity;
namespace forward = recorder::forward;
using activity::is_idle;
using recorder::name_from;
using recorder::domains::from_handle;
using stepwatch::recording::MemoryAction;

namespace {

void change_memory(stepwatch_domain domain, const recorder::MemoryChange& change) noexcept {
  if (activity::has(activity::kTools)) forward::note_memory(from_handle(domain), change);
  recorder::note_memory(from_handle(domain), change);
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
  const recorder::DomainId id = from_handle(domain);
  recorder::with_lane(id, [&](recorder::Lane& lane) {
    const auto put = [&, slot = lane.slot_of(id, "")](MemoryAction action, uint64_t address,
                                                      uint64_t size) {
      lane.put(
          stepwatch::recording::MemoryRecord{recorder::now(), address, size, device, slot, action});
    };
    put(MemoryAction::kUsage, peak, in_use);
    if (reserved > 0) put(MemoryAction::kRegisterHeap, 0, reserved);
  });
}
