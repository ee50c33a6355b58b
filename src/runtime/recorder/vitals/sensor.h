#pragma once

#include <cstdint>
#include <functional>

#include "format/recording.h"

namespace stepwatch::recorder::vitals {

/// As in VitalsRecord.
struct alignas(8) DeviceState {
  std::int32_t megahertz = recording::kNone;
  std::int16_t celsius = recording::kNone;
  std::int16_t throttles = recording::kNone;
};

/// Asks a vendor's management library about one device. That can take milliseconds, or hang.
using Sensor = std::function<DeviceState()>;

// `device` is a number as the process's runtime counts them. These throw std::runtime_error if the
// library is missing, or does not know the device.
Sensor open_nvml(std::int32_t device);
Sensor open_dcmi(std::int32_t device);

}  // namespace stepwatch::recorder::vitals
