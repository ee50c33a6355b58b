// The recorder, libstepwatch.so, writes the marks, ranges, steps, launches and memory events of one
// process into a file that survives SIGKILL. This header has the life of the process's one
// recorder: starting, stopping, threads, fork and exit.
//
// It runs inside other people's programs, and must never crash, stall or change them. It assumes
// that a call can come from any thread, from a signal handler or an allocator's hook, in a forked
// child, and during exit. A failure costs events or ends the recording, and the program goes on.
// The library carries its own C++ runtime, since the host may have loaded an older one.
//
// Threads share nothing on the hot path. Each has a `Lane` that encodes into one mapped chunk
// (docs/recording-format.md), with a cache of the names that this chunk has defined. An event first
// tries `try_lane`, which calls nothing. It falls back on `with_lane`, the general path, which
// deals with a thread's first event, new chunks and new names, and which events with a stream or
// for another tool take too. A domain's generation changes whenever calls in the domain may have
// been missed. A thread that finds a new generation therefore discards its stack of pushed ranges.
//
// All that changes rarely is under one control mutex. All that locks or calls the system runs under
// a `ScopedSignalBlock`, which holds back signals and cancellation and keeps errno. A `Session`
// lives until its last thread lets go, and nothing is torn down at exit. Whatever can hang, such as
// a driver, a network file system or a subscriber, runs on a `PeriodicThread`. Nobody waits for one
// without a limit, except to unsubscribe a callback that is running.
//
//   api/      the exported C functions of stepwatch.h
//   events/   lanes, and the encoding of each kind of event
//   levels/   how much is recorded, who may change that, and who hears of it
//   storage/  the file, its limits on disk, and its mirror
//   device/   times on the streams of accelerators
//   vitals/   each step's CPU time, and the device's clock and temperature
//   standstill/  stacks and exceptions, for hangs and crashes
//   inject/   NVTX, MSTX and msprof in both directions, and NCCL's plugin
//   host/     signals, threads, files and libraries in another program's process
#pragma once

#include <cstdint>
#include <string>

#include "runtime/recorder/events/lane.h"
#include "runtime/recorder/levels/activity.h"
#include "runtime/recorder/levels/level_plan.h"
#include "runtime/recorder/session.h"

namespace stepwatch::recorder {

/// Once, when the library is loaded. If the environment asks for a recording, the first event
/// opens it, so a process that has nothing to say leaves no file and, on a local disk, starts no
/// thread.
void initialise() noexcept;

/// Returns an errno value.
int start(const char* folder, const stepwatch_options& options) noexcept;
void stop() noexcept;
/// The process is about to end with `status`.
void note_exit(int status) noexcept;
void set_rank_info(std::int64_t rank, std::int64_t world_size) noexcept;
/// Empty while nothing records.
std::string run_id() noexcept;
/// Whether an event has opened the recording.
bool has_session() noexcept;

void set_level(Level level) noexcept;
/// The level is never below that of Ascend's profiler.
void set_profiler_level(Level level) noexcept;
/// At the first step of a recording.
void note_steps() noexcept;
/// At a boundary between steps, while the level is to change with them.
void advance_level_plan(bool begins_step) noexcept;

/// This thread's lane, which may be one of an earlier session.
#ifdef __x86_64__
// Elsewhere the default model is nearly as fast. Here it is a call into the loader.
[[gnu::tls_model("initial-exec")]]
#endif
inline constinit thread_local Lane* thread_lane = nullptr;

/// Gives this thread a lane of the present session, with a fresh stack in `domain`.
Lane* attach(DomainId domain) noexcept;

/// Returns `write(lane)`, or `off` where calls in `domain` are not recorded.
template <class Result, class Write>
Result with_lane(DomainId domain, Result off, Write write) noexcept {
  const Generation generation = domains::generation_of(domain);
  Lane* lane = thread_lane;
  if (lane == nullptr || !lane->is_current(domain, generation)) [[unlikely]] {
    lane = generation != 0 ? attach(domain) : nullptr;
    if (lane == nullptr) return off;
  }
  // Called back from the host's allocator, this thread may hold a lock that a new chunk needs.
  if (lane->is_busy() || (!lane->has_room() && ScopedSignalBlock::is_held())) [[unlikely]] {
    return off;
  }
  const Lane::BusyScope busy(*lane);
  return lane->make_room() ? write(*lane) : off;
}

template <class Write>
void with_lane(DomainId domain, Write write) noexcept {
  with_lane(domain, false, [&](Lane& lane) {
    write(lane);
    return true;
  });
}

/// The hot path. Returns `attempt(lane)` if nothing has to be seen to first, and else false.
template <class Attempt>
[[gnu::always_inline]] inline bool try_lane(DomainId domain, Attempt attempt) noexcept {
  Lane* const lane = thread_lane;
  if (lane == nullptr || !lane->is_current(domain, domains::generation_of(domain)) ||
      lane->is_busy()) {
    return false;
  }
  const Lane::BusyScope busy(*lane);
  return lane->has_room() && attempt(*lane);
}

}  // namespace stepwatch::recorder
