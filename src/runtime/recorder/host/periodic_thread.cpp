#include "runtime/recorder/host/periodic_thread.h"

#include <utility>

#include "runtime/recorder/host/host.h"

namespace stepwatch::recorder {

PeriodicThread::PeriodicThread(const char* thread_name, std::function<Pause()> round) {
  start_thread(thread_name, [state = state_, round = std::move(round)] { repeat(*state, round); });
}

void PeriodicThread::repeat(State& state, const std::function<Pause()>& round) {
  using Clock = std::chrono::steady_clock;
  Clock::time_point next_look = Clock::now();
  std::unique_lock lock(state.mutex);
  for (bool is_last = false; !is_last;) {
    const std::uint64_t request = state.requested;
    is_last = state.is_finishing;
    lock.unlock();
    if (Clock::now() >= next_look) {
      is_last |= is_host_gone();
      next_look = Clock::now() + std::chrono::seconds(1);
    }
    Pause pause{1000};
    try {
      pause = round();
    } catch (const std::exception& error) {
      warn(error.what());
      is_last = true;
    }
    lock.lock();
    state.served = is_last ? UINT64_MAX : request;
    state.changed.notify_all();
    state.changed.wait_for(lock, pause, [&] { return state.requested != state.served; });
  }
}

void PeriodicThread::wake() {
  const ScopedSignalBlock signal_block;
  const std::scoped_lock lock(state_->mutex);
  ++state_->requested;
  state_->changed.notify_all();
}

bool PeriodicThread::flush(Pause limit) {
  std::unique_lock lock(state_->mutex);
  const std::uint64_t request = ++state_->requested;
  state_->changed.notify_all();
  return state_->changed.wait_for(lock, limit, [&] { return state_->served >= request; });
}

void PeriodicThread::finish(Pause limit) {
  {
    const std::scoped_lock lock(state_->mutex);
    state_->is_finishing = true;
  }
  flush(limit);
}

}  // namespace stepwatch::recorder
