#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/recorder/device/timer.h"
#include "runtime/recorder/recorder.h"

/// Events in their general form, for the C interface and the injection points. A stream may be
/// null.
namespace stepwatch::recorder {

inline void mark(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept {
  with_lane(domain, [&](Lane& lane) {
    if (stream != nullptr) device::put_marker(lane, *stream);
    lane.mark(domain, name);
  });
}

inline int push(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept {
  return with_lane(domain, -1, [&](Lane& lane) {
    const bool has_marker = stream != nullptr && device::put_marker(lane, *stream);
    return lane.push(domain, name, has_marker ? *stream : stepwatch_stream{});
  });
}

inline int pop(DomainId domain) noexcept {
  return with_lane(domain, -1, [&](Lane& lane) {
    const stepwatch_stream stream = lane.stream_on_top(domain);
    if (stream.driver != 0) device::put_marker(lane, stream);
    return lane.pop(domain);
  });
}

inline RangeId start_range(DomainId domain, std::string_view name,
                           const stepwatch_stream* stream) noexcept {
  return with_lane(domain, RangeId{0}, [&](Lane& lane) {
    const bool has_marker = stream != nullptr && device::put_marker(lane, *stream);
    const RangeId id = lane.start(domain, name);
    if (has_marker) device::remember_stream(id, *stream);
    return id;
  });
}

inline void end_range(RangeId id) noexcept {
  if (id == 0) return;
  with_lane(domains::kProcess, [&](Lane& lane) {
    if (device::has_open_ranges()) device::put_end_marker(lane, id);
    lane.end(id);
  });
}

struct MemoryChange {
  recording::MemoryAction action;
  const void* address;
  std::uint64_t size = 0;
  std::int32_t device = STEPWATCH_HOST;
  std::string_view name;
};

inline void note_memory(DomainId domain, const MemoryChange& change) noexcept {
  with_lane(domain, [&](Lane& lane) {
    lane.put(recording::MemoryRecord{now(), reinterpret_cast<std::uintptr_t>(change.address),
                                     change.size, change.device, lane.slot_of(domain, change.name),
                                     change.action});
  });
}

}  // namespace stepwatch::recorder
