#include "runtime/recorder/device/timer.h"

#include <array>
#include <cstdlib>
#include <map>
#include <mutex>
#include <optional>
#include <utility>

#include "runtime/recorder/device/stream_clocks.h"
#include "runtime/recorder/host/periodic_thread.h"
#include "runtime/recorder/recorder.h"

namespace stepwatch::recorder::device {
namespace {

using Pause = PeriodicThread::Pause;

constexpr Pause kBusyPause{2};
constexpr Pause kIdlePause{50};
constexpr Pause kLongestFlush{500};
/// Beyond this many, the oldest open range is taken to have been leaked.
constexpr std::size_t kMostOpenRanges = std::size_t{1} << 16;

constexpr std::size_t kMostAdded = 8;
/// By stepwatch_driver.
constexpr std::array kLoaders = {load_cuda, load_acl, load_opencl};

void count_lost(Lane& lane, std::uint64_t markers) {
  std::atomic_ref(lane.header().progress.lost_markers).fetch_add(markers);
}

class Timer {
 public:
  /// Null if the driver cannot be used.
  StreamClocks* clocks_for(std::int32_t driver) {
    const std::size_t index = driver - STEPWATCH_CUDA;
    if (index < kLoaders.size()) std::call_once(loaded_[index], [&] { load(index); });
    return index < clocks_.size() ? clocks_[index].load() : nullptr;
  }

  std::int32_t add(const stepwatch_clock& clock) {
    const std::size_t index = drivers_++;
    if (index >= clocks_.size()) return 0;
    clocks_[index] = new StreamClocks(adapt(clock));
    return static_cast<std::int32_t>(index) + STEPWATCH_CUDA;
  }

  /// The second round shows that the poller has let go of it.
  void remove(std::int32_t driver) {
    const std::size_t index = driver - STEPWATCH_CUDA;
    if (index < kLoaders.size() || index >= clocks_.size()) return;
    flush();
    removed_[index] = clocks_[index].exchange(nullptr);
    flush();
  }

  recording::MarkerId next_marker() { return ++markers_; }

  /// A burst of markers must not use the pool up while the poller dozes.
  void notice_marker() {
    if (is_dozing_.exchange(false)) poller_.wake();
  }

  void remember(RangeId range, stepwatch_stream stream) {
    const std::scoped_lock lock(mutex_);
    if (streams_.size() == kMostOpenRanges) streams_.erase(streams_.begin());
    streams_.emplace(range, stream);
    open_range_count = streams_.size();
  }

  std::optional<stepwatch_stream> take_stream(RangeId range) {
    const std::scoped_lock lock(mutex_);
    const auto entry = streams_.extract(range);
    open_range_count = streams_.size();
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  void flush() { poller_.flush(kLongestFlush); }

  /// Runs before the driver's own exit handlers, after which it must not be called.
  void shut_down() {
    is_shut_down_ = true;
    poller_.finish(kLongestFlush);
  }
  bool is_shut_down() const { return is_shut_down_; }

 private:
  void load(std::size_t index);

  Pause poll() {
    StreamClocks::PollResult result;
    bool is_busy = false;
    for (std::size_t index = 0; index < clocks_.size(); ++index) {
      if (StreamClocks* clocks = clocks_[index]) clocks->poll(result);
      // An added driver is asked less often, since it may need a lock of the host's.
      if (index < kLoaders.size()) is_busy = result.has_pending || !result.times.empty();
    }
    for (const auto& time : result.times) {
      with_lane(domains::kProcess, [&](Lane& lane) { lane.put(time); });
    }
    for (const auto& seen : result.latest) {
      with_lane(domains::kProcess, [&](Lane& lane) { lane.put(seen); });
    }
    if (result.lost > 0) {
      with_lane(domains::kProcess, [&](Lane& lane) { count_lost(lane, result.lost); });
    }
    is_dozing_ = !is_busy;
    return is_busy ? kBusyPause : kIdlePause;
  }

  std::array<std::once_flag, kLoaders.size()> loaded_;
  std::array<std::atomic<StreamClocks*>, kLoaders.size() + kMostAdded> clocks_ = {};
  /// Kept, since an annotating thread may still be in one.
  decltype(clocks_) removed_ = {};
  std::atomic<std::size_t> drivers_ = kLoaders.size();
  std::atomic<recording::MarkerId> markers_ = 0;
  std::atomic<bool> is_dozing_ = false;
  std::atomic<bool> is_shut_down_ = false;
  std::mutex mutex_;
  std::map<RangeId, stepwatch_stream> streams_;
  PeriodicThread poller_{"stepwatch-poll", [this] { return poll(); }};
};

/// Made on first use, and never destroyed.
constinit std::atomic<Timer*> the_timer = nullptr;

void Timer::load(std::size_t index) {
  try {
    clocks_[index] = new StreamClocks(kLoaders[index]());
    static_cast<void>(std::atexit([] {
      if (Timer* timer = the_timer) timer->shut_down();
    }));
  } catch (const std::exception& error) {
    warn(std::string("ranges will have no device time: ") + error.what());
  }
}

Timer* timer() {
  if (the_timer == nullptr) {
    under_control([] {
      if (the_timer == nullptr) the_timer = new Timer;
    });
  }
  return the_timer;
}

/// Returns 0 if there can be no marker.
recording::MarkerId protect(stepwatch_stream stream) noexcept {
  try {
    Timer* const user = timer();
    if (user == nullptr || user->is_shut_down()) return 0;
    StreamClocks* clocks = user->clocks_for(stream.driver);
    const recording::MarkerId id = user->next_marker();
    if (clocks == nullptr || !clocks->put(stream.handle, id)) return 0;
    if (std::cmp_less_equal(stream.driver, kLoaders.size())) user->notice_marker();
    return id;
  } catch (const std::exception&) {
    return 0;
  }
}

}  // namespace

recording::MarkerId make_marker(Lane& lane, stepwatch_stream stream) noexcept {
  const recording::MarkerId id = protect(stream);
  if (id == 0) count_lost(lane, 1);
  return id;
}

bool put_marker(Lane& lane, stepwatch_stream stream) noexcept {
  const recording::MarkerId id = make_marker(lane, stream);
  if (id != 0) lane.put(recording::MarkerRecord{id});
  return id != 0;
}

void remember_stream(RangeId range, stepwatch_stream stream) noexcept {
  try {
    if (Timer* user = the_timer) user->remember(range, stream);
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void put_end_marker(Lane& lane, RangeId range) noexcept {
  Timer* const user = the_timer;
  if (const auto stream = user != nullptr ? user->take_stream(range) : std::nullopt) {
    put_marker(lane, *stream);
  }
}

std::int32_t add_driver(const stepwatch_clock& clock) noexcept {
  try {
    Timer* const user = timer();
    return user != nullptr ? user->add(clock) : 0;
  } catch (const std::exception&) {
    return 0;
  }
}

void remove_driver(std::int32_t driver) noexcept {
  const ScopedSignalBlock signal_block;
  if (Timer* user = the_timer) user->remove(driver);
}

void flush() noexcept {
  const ScopedSignalBlock signal_block;
  if (Timer* user = the_timer) user->flush();
}

void forget_after_fork() noexcept {
  the_timer = nullptr;
  open_range_count = 0;
}

}  // namespace stepwatch::recorder::device
