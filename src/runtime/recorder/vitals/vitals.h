#pragma once

#include <cstdint>

#include "format/recording.h"

/// What tells why a step was slow: what its thread got of the CPU, the size of its input, and the
/// state of its device.
namespace stepwatch::recorder::vitals {

/// At a boundary between steps, on the thread that runs them. Begins to measure the step `next`,
/// unless that is kNone. Returns the vitals of the one before, whose number is kNone without one.
recording::VitalsRecord turn(std::int64_t next) noexcept;

void add_input(std::int64_t elements) noexcept;

void forget_after_fork() noexcept;

}  // namespace stepwatch::recorder::vitals
