#pragma once

#include <cstdint>

/// Values with a fixed meaning in Ascend profile databases.
namespace stepwatch::ascend {

/// Stands for NULL in integer columns.
constexpr std::int64_t kUnset = 0xFFFF'FFFF;
/// What recent profilers write as the connection of an annotation without a device side.
/// Those of other annotations count up from here.
constexpr std::int64_t kNoMstxConnection = 4'000'000'000;

/// MSTX_EVENTS.eventType.
constexpr std::int64_t kMarker = 0;
constexpr std::int64_t kPushPop = 1;
constexpr std::int64_t kStartEnd = 2;
constexpr std::int64_t kMarkerEx = 3;

/// CANN_API.type and PYTORCH_API.type.
constexpr std::int64_t kApiRuntime = 5000;
constexpr std::int64_t kApiOperator = 50001;
constexpr std::int64_t kApiMstx = 50004;

/// The halves of a globalTid.
constexpr std::int64_t process_of(std::int64_t global_thread) { return global_thread >> 32; }
constexpr std::int64_t thread_of(std::int64_t global_thread) { return global_thread & 0xFFFF'FFFF; }
constexpr std::int64_t global_thread(std::int64_t process, std::int64_t thread) {
  return (process & 0x7FFF'FFFF) << 32 | thread_of(thread);
}

}  // namespace stepwatch::ascend
