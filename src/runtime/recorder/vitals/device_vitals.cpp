#include "runtime/recorder/vitals/device_vitals.h"

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <stdexcept>
#include <utility>

#include "runtime/recorder/host/host.h"
#include "runtime/recorder/host/periodic_thread.h"
#include "runtime/recorder/levels/activity.h"
#include "runtime/recorder/vitals/sensor.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder::vitals {
namespace {

using Pause = PeriodicThread::Pause;
using std::chrono::steady_clock;

constexpr Pause kBetweenReadings{250};
constexpr Pause kStaleAfter{2000};

class Watcher {
 public:
  Watcher(Sensor (*open)(std::int32_t), std::int32_t device) : open_(open), device_(device) {}

  DeviceState latest() const {
    return steady_clock::now() - read_at_.load() < kStaleAfter ? state_.load() : DeviceState{};
  }

  void shut_down() {
    is_shut_down_ = true;
    thread_.finish(kBetweenReadings);
  }

 private:
  Pause read() {
    if (is_shut_down_ || !activity::has(activity::kRecording)) return kBetweenReadings;
    try {
      if (open_ != nullptr) sensor_ = std::exchange(open_, nullptr)(device_);
    } catch (const std::runtime_error&) {
      // A container often lacks the library, which is no reason for a warning.
      sensor_ = nullptr;
    }
    if (!sensor_) return kStaleAfter;
    state_ = sensor_();
    read_at_ = steady_clock::now();
    return kBetweenReadings;
  }

  Sensor (*open_)(std::int32_t);
  std::int32_t device_;
  Sensor sensor_;
  std::atomic<DeviceState> state_;
  std::atomic<steady_clock::time_point> read_at_;
  std::atomic<bool> is_shut_down_ = false;
  PeriodicThread thread_{"stepwatch-state", [this] { return read(); }};
};

/// Never destroyed.
constinit std::atomic<Watcher*> watcher = nullptr;

}  // namespace

void watch_device(std::int32_t driver, std::int32_t device) noexcept {
  if ((driver != STEPWATCH_CUDA && driver != STEPWATCH_ACL) || device < 0 || device > INT16_MAX)
    return;
  under_control([&] {
    if (watcher != nullptr) return;
    // NOLINTNEXTLINE(bugprone-unhandled-exception-at-new): under_control catches it.
    watcher = new Watcher(driver == STEPWATCH_CUDA ? open_nvml : open_dcmi, device);
    static_cast<void>(std::atexit([] {
      if (Watcher* running = watcher) running->shut_down();
    }));
  });
}

void take_device_state(recording::VitalsRecord& vitals) noexcept {
  const Watcher* running = watcher;
  if (running == nullptr) return;
  const DeviceState state = running->latest();
  vitals.megahertz = state.megahertz;
  vitals.celsius = state.celsius;
  vitals.throttles = state.throttles;
}

void forget_device() noexcept { watcher = nullptr; }

}  // namespace stepwatch::recorder::vitals
