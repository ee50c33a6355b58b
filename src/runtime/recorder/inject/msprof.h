#pragma once

#include "runtime/recorder/events/launches.h"

/// Follows the level of Ascend's profiler, and passes launches on to it.
namespace stepwatch::recorder::inject::msprof {

/// If its library is in the process, which this never loads. Returns whether it is.
bool attach() noexcept;

/// Returns whether it was passed on.
bool report(const LaunchReport& launch) noexcept;

}  // namespace stepwatch::recorder::inject::msprof
