#pragma once

#include <cstdint>

#include "format/recording.h"

/// A thread of ours reads the device's state a few times a second, so that no step waits for it.
namespace stepwatch::recorder::vitals {

/// `driver` is a stepwatch_driver. Where the vendor's library is missing, the state stays unknown.
void watch_device(std::int32_t driver, std::int32_t device) noexcept;

/// Fills in the latest reading, unless that is stale.
void take_device_state(recording::VitalsRecord& vitals) noexcept;

/// A forked child has no such thread.
void forget_device() noexcept;

}  // namespace stepwatch::recorder::vitals
