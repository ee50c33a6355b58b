#pragma once

#include <cstdint>
#include <string>

#include "runtime/recorder/activity.h"
#include "runtime/recorder/lane.h"
#include "runtime/recorder/level_plan.h"
#include "runtime/recorder/session.h"

/// The life of the process's one recorder: starting, stopping, threads, fork and exit.
namespace stepwatch::record {

/// Once, when the library is loaded. If the environment asks for a recording, the first event
/// opens it, so a process that has nothing to say leaves no file and, on a local disk, starts no
/// thread.
void initialise() noexcept;

/// Returns an errno value.
int start(const char* folder, const stepwatch_options& options) noexcept;
void stop() noexcept;
/// The process is about to end with `status`.
void note_exit(int status) noexcept;
void set_membership(std::int64_t rank, std::int64_t world_size) noexcept;
/// Empty while nothing records.
std::string run_id() noexcept;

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
  const Stamp stamp = domains::stamp_of(domain);
  Lane* lane = thread_lane;
  if (lane == nullptr || !lane->is_current(domain, stamp)) [[unlikely]] {
    lane = stamp != 0 ? attach(domain) : nullptr;
    if (lane == nullptr) return off;
  }
  // Called back from the host's allocator, this thread may hold a lock that a new chunk needs.
  if (lane->is_busy() || (!lane->has_room() && Unobtrusive::is_held())) [[unlikely]] {
    return off;
  }
  const Lane::Turn turn(*lane);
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
  if (lane == nullptr || !lane->is_current(domain, domains::stamp_of(domain)) || lane->is_busy()) {
    return false;
  }
  const Lane::Turn turn(*lane);
  return lane->has_room() && attempt(*lane);
}

}  // namespace stepwatch::record
