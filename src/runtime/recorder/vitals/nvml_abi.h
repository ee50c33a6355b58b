#pragma once

/// What we use of NVML's interface. A test holds this against NVIDIA's nvml.h.
namespace stepwatch::recorder::vitals::nvml {

constexpr int kSuccess = 0;
constexpr int kMultiprocessorClock = 1;
constexpr int kDieSensor = 0;

// NOLINTBEGIN(google-runtime-int, readability-identifier-naming): the vendor's types and names.
using Reasons = unsigned long long;
constexpr Reasons kClockSetting = 0x2;
constexpr Reasons kPowerCap = 0x4;
constexpr Reasons kHardwareSlowdown = 0x8;
constexpr Reasons kSoftwareThermal = 0x20;
constexpr Reasons kHardwareThermal = 0x40;
constexpr Reasons kPowerBrake = 0x80;

using nvmlInit_v2 = int();
using nvmlDeviceGetHandleByPciBusId_v2 = int(const char* address, void** device);
using nvmlDeviceGetClockInfo = int(void* device, int clock, unsigned* megahertz);
using nvmlDeviceGetTemperature = int(void* device, int sensor, unsigned* celsius);
using nvmlDeviceGetCurrentClocksEventReasons = int(void* device, Reasons* reasons);
// NOLINTEND(google-runtime-int, readability-identifier-naming)

}  // namespace stepwatch::recorder::vitals::nvml
