#include <array>

#include "runtime/recorder/device/cuda_abi.h"
#include "runtime/recorder/host/library.h"
#include "runtime/recorder/vitals/nvml_abi.h"
#include "runtime/recorder/vitals/sensor.h"

namespace stepwatch::recorder::vitals {
namespace {

using namespace nvml;

/// NVML counts all of a host's devices, and CUDA only the visible ones, in another order.
void* find_gpu(const Library& library, std::int32_t ordinal) {
  using namespace device::cuda;
  const Library cuda("libcuda.so.1");
  std::array<char, 32> address{};
  int device = 0;
  void* gpu = nullptr;
  if (cuda.need<cuDeviceGet>({"cuDeviceGet"})(&device, ordinal) != 0 ||
      cuda.need<cuDeviceGetPCIBusId>({"cuDeviceGetPCIBusId"})(address.data(), 31, device) != 0 ||
      library.need<nvmlInit_v2>({"nvmlInit_v2"})() != 0 ||
      library.need<nvmlDeviceGetHandleByPciBusId_v2>({"nvmlDeviceGetHandleByPciBusId_v2"})(
          address.data(), &gpu) != 0)
    throw std::runtime_error("NVML does not know the device");
  return gpu;
}

std::int16_t throttles_of(Reasons reasons) {
  const auto bit = [&](Reasons some, recording::Throttle throttle) {
    return (reasons & some) != 0 ? throttle : 0;
  };
  // The slowdown's bit is set along with each of its two known causes.
  const bool is_explained = (reasons & (kHardwareThermal | kPowerBrake)) != 0;
  return static_cast<std::int16_t>(
      bit(kPowerCap | kPowerBrake, recording::kByPower) |
      bit(kSoftwareThermal | kHardwareThermal, recording::kByTemperature) |
      bit(is_explained ? 0 : kHardwareSlowdown, recording::kByHardware) |
      bit(kClockSetting, recording::kBySetting));
}

}  // namespace

Sensor open_nvml(std::int32_t device) {
  const Library library("libnvidia-ml.so.1");
  auto* clock = library.need<nvmlDeviceGetClockInfo>({"nvmlDeviceGetClockInfo"});
  auto* temperature = library.find<nvmlDeviceGetTemperature>({"nvmlDeviceGetTemperature"});
  auto* throttles = library.find<nvmlDeviceGetCurrentClocksEventReasons>(
      {"nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetCurrentClocksThrottleReasons"});
  return [=, gpu = find_gpu(library, device)] {
    DeviceState state;
    unsigned value = 0;
    Reasons reasons = 0;
    if (clock(gpu, kMultiprocessorClock, &value) == kSuccess)
      state.megahertz = static_cast<std::int32_t>(value);
    if (temperature != nullptr && temperature(gpu, kDieSensor, &value) == kSuccess)
      state.celsius = static_cast<std::int16_t>(value);
    if (throttles != nullptr && throttles(gpu, &reasons) == kSuccess)
      state.throttles = throttles_of(reasons);
    return state;
  };
}

}  // namespace stepwatch::recorder::vitals
