#include "runtime/recorder/vitals/vitals.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <ctime>
#include <system_error>
#include <utility>

#include "runtime/recorder/host/host.h"
#include "runtime/recorder/host/private_file.h"
#include "runtime/recorder/vitals/device_vitals.h"

namespace stepwatch::recorder::vitals {
namespace {

using recording::kNone;
using recording::VitalsRecord;

/// Measures the thread that has turned the latest step.
class ThreadMeter {
 public:
  VitalsRecord turn(std::int64_t next) {
    if (const pid_t thread = calling_thread(); std::exchange(thread_, thread) != thread) open();
    const VitalsRecord before = std::exchange(totals_, {next, cpu_time(), run_queue_delay()});
    const auto since = [](std::int64_t from, std::int64_t to) {
      return from != kNone && to >= from ? to - from : kNone;
    };
    return {before.step, since(before.cpu, totals_.cpu),
            since(before.run_queue, totals_.run_queue)};
  }

 private:
  /// Opening costs ten times as much as reading. Not every system has the file.
  void open() {
    totals_ = {totals_.step};
    try {
      statistics_ = PrivateFile("/proc/thread-self/schedstat", O_RDONLY);
    } catch (const std::system_error&) {
      statistics_.close();
    }
  }

  static std::int64_t cpu_time() {
    timespec time{};
    if (::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time) != 0) return kNone;
    return time.tv_sec * 1'000'000'000 + time.tv_nsec;
  }

  /// The second of the file's three numbers. All are 0 in a kernel that keeps no statistics.
  std::int64_t run_queue_delay() const {
    std::array<char, 80> text{};
    if (!statistics_.is_open() || ::pread(statistics_.descriptor(), text.data(), 79, 0) <= 0 ||
        std::string_view(text.data()).starts_with("0 0 0"))
      return kNone;
    std::int64_t delay = kNone;
    std::from_chars(std::find(text.begin(), text.end() - 1, ' ') + 1, text.end(), delay);
    return delay;
  }

  pid_t thread_ = 0;
  PrivateFile statistics_;
  VitalsRecord totals_;
};

/// Made on first use, and never destroyed.
constinit ThreadMeter* meter = nullptr;
constinit std::atomic<bool> is_turning = false;
constinit std::atomic<std::int64_t> input = 0;

}  // namespace

VitalsRecord turn(std::int64_t next) noexcept {
  if (ScopedSignalBlock::is_held() || is_turning.exchange(true)) return {};
  VitalsRecord vitals;
  const std::int64_t elements = input.exchange(0);
  if (static constinit bool is_measuring = false;
      std::exchange(is_measuring, next != kNone) || next != kNone) {
    const ScopedSignalBlock signal_block;
    try {
      if (meter == nullptr) meter = new ThreadMeter;
      vitals = meter->turn(next);
    } catch (const std::exception&) {
      // The program has closed the file, and the next turn opens it again.
      delete std::exchange(meter, nullptr);
    }
    vitals.input = elements > 0 ? elements : kNone;
    take_device_state(vitals);
  }
  is_turning = false;
  return vitals;
}

void add_input(std::int64_t elements) noexcept {
  if (elements > 0) input.fetch_add(elements, std::memory_order_relaxed);
}

void forget_after_fork() noexcept {
  meter = nullptr;
  is_turning = false;
  forget_device();
}

}  // namespace stepwatch::recorder::vitals
