// A stand-in for libnvidia-ml.so.1 and libdcmi.so. The variable FAKE_STATE holds the number of the
// one device that answers, its clock, its temperature and NVML's reasons. With "hang", no call
// returns.

#include <unistd.h>

#include <array>
#include <cstdlib>
#include <sstream>
#include <string>

#include "fake_device.h"

namespace {

constexpr int kNotFound = 6;
bool is_initialised = false;

unsigned state(std::size_t place) {
  fake::demand(is_initialised, "the library must be initialised");
  const char* variable = std::getenv("FAKE_STATE");
  std::istringstream text(variable != nullptr ? variable : "");
  while (text.str() == "hang") ::pause();
  std::array<unsigned, 4> numbers{};
  for (unsigned& number : numbers) text >> number;
  return numbers.at(place);
}

template <class Number>
int answer(Number* result, std::size_t place) {
  *result = static_cast<Number>(state(place));
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming, google-runtime-int)
extern "C" {

int nvmlInit_v2() {
  is_initialised = true;
  return 0;
}
int nvmlDeviceGetHandleByPciBusId_v2(const char* address, void** device) {
  *device = &is_initialised;
  return address == "bus " + std::to_string(state(0)) ? 0 : kNotFound;
}
int nvmlDeviceGetClockInfo(void* /*device*/, int clock, unsigned* megahertz) {
  return clock == 1 ? answer(megahertz, 1) : kNotFound;
}
int nvmlDeviceGetTemperature(void* /*device*/, int /*sensor*/, unsigned* celsius) {
  return answer(celsius, 2);
}
/// The older name, as in drivers before CUDA 12.2.
int nvmlDeviceGetCurrentClocksThrottleReasons(void* /*device*/, unsigned long long* reasons) {
  return answer(reasons, 3);
}

int dcmi_init() { return nvmlInit_v2(); }
int dcmi_get_card_id_device_id_from_logicid(int* card, int* chip, unsigned logical_id) {
  *card = *chip = 0;
  return logical_id == state(0) ? 0 : kNotFound;
}
int dcmi_get_device_frequency(int /*card*/, int /*chip*/, int clock, unsigned* megahertz) {
  return clock == 7 ? answer(megahertz, 1) : kNotFound;
}
int dcmi_get_device_temperature(int /*card*/, int /*chip*/, int* celsius) {
  return answer(celsius, 2);
}
}
// NOLINTEND(readability-identifier-naming, google-runtime-int)
