#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/time.h"

namespace stepwatch {

/// What a recording knows of a step that can tell why it was slow.
struct Vitals {
  /// Of the thread that runs the step: how long it ran, and how long it was ready but had no CPU.
  std::optional<Nanos> cpu;
  std::optional<Nanos> run_queue;
  std::optional<std::int64_t> input;
  // Of the device.
  std::optional<std::int64_t> megahertz;
  std::optional<std::int64_t> celsius;
  /// A bit for each of power, temperature, hardware and a setting, from the lowest up.
  std::optional<std::int64_t> throttles;

  friend bool operator==(const Vitals&, const Vitals&) = default;
};

/// Such as "power, temperature", or "none".
std::string name_throttles(std::int64_t throttles);

}  // namespace stepwatch
