// Ascend's management library, as its dcmi_interface_api.h declares it. It gives no reasons for a
// lowered clock.

#include <algorithm>

#include "format/environment.h"
#include "runtime/recorder/host/library.h"
#include "runtime/recorder/vitals/sensor.h"

namespace stepwatch::recorder::vitals {
namespace {

constexpr int kCoreClock = 7;

using Initialise = int();
using FindChip = int(int* card, int* chip, unsigned logical_id);
using GetFrequency = int(int card, int chip, int clock, unsigned* megahertz);
using GetTemperature = int(int card, int chip, int* celsius);

/// The runtime counts only the devices that this variable lists.
unsigned logical_id_of(std::int32_t device) {
  std::string_view listed = environment::get("ASCEND_RT_VISIBLE_DEVICES");
  if (listed.empty()) return device;
  for (; device > 0 && !listed.empty(); --device)
    listed.remove_prefix(std::min(listed.find(','), listed.size() - 1) + 1);
  const auto id = parse_digits(listed.substr(0, listed.find(',')));
  if (!id) throw std::runtime_error("the device is not among the visible ones");
  return static_cast<unsigned>(*id);
}

}  // namespace

Sensor open_dcmi(std::int32_t device) {
  const Library library("libdcmi.so");
  auto* frequency = library.need<GetFrequency>({"dcmi_get_device_frequency"});
  auto* temperature = library.need<GetTemperature>({"dcmi_get_device_temperature"});
  int card = 0;
  int chip = 0;
  if (library.need<Initialise>({"dcmi_init"})() != 0 ||
      library.need<FindChip>({"dcmi_get_card_id_device_id_from_logicid"})(
          &card, &chip, logical_id_of(device)) != 0)
    throw std::runtime_error("DCMI does not know the device");
  return [=] {
    DeviceState state;
    if (unsigned megahertz = 0; frequency(card, chip, kCoreClock, &megahertz) == 0)
      state.megahertz = static_cast<std::int32_t>(megahertz);
    if (int celsius = 0; temperature(card, chip, &celsius) == 0)
      state.celsius = static_cast<std::int16_t>(celsius);
    return state;
  };
}

}  // namespace stepwatch::recorder::vitals
