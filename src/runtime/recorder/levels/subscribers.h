#pragma once

#include <cstdint>

#include "stepwatch/stepwatch.h"

/// Those who want to hear of changes of the level. Calls back outside the control mutex.
namespace stepwatch::recorder::subscribers {

/// Calls back as `notify` does. Returns 0 on failure.
std::uint64_t add(stepwatch_level_callback callback, void* user) noexcept;
/// Waits for a call that is in progress on another thread.
void remove(std::uint64_t id) noexcept;

/// Tells those who have yet to hear of the present level. If another thread is doing so, it is
/// left to that one: a callback may be waiting for a lock that the caller holds, such as Python's.
void notify() noexcept;

/// This one needs the control mutex.
void reset_after_fork() noexcept;

}  // namespace stepwatch::recorder::subscribers
