#include "import/trace_json/event_relay.h"

#include <utility>

#include "base/interruption.h"

namespace stepwatch::trace_json {

EventRelay::EventRelay(std::function<void(const TraceEvent&)> on_event)
    : on_event_(std::move(on_event)), thread_([this, flag = Interruptible::current()] {
        const Interruptible scope(flag);
        try {
          take_batches();
        } catch (...) {
          const std::scoped_lock lock(mutex_);
          failure_ = std::current_exception();
          changed_.notify_one();
        }
      }) {}

EventRelay::~EventRelay() {
  {
    const std::scoped_lock lock(mutex_);
    is_closed_ = true;
  }
  changed_.notify_one();
  thread_.join();
}

void EventRelay::pass_on(std::size_t most_pending) {
  std::unique_lock lock(mutex_);
  pending_.push_back(std::exchange(filling_, {}));
  changed_.notify_one();
  changed_.wait(lock, [&] { return failure_ || pending_.size() <= most_pending; });
  if (failure_) std::rethrow_exception(failure_);
  if (spare_.empty()) return;
  filling_ = std::move(spare_.back());
  spare_.pop_back();
}

void EventRelay::take_batches() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [&] { return is_closed_ || !pending_.empty(); });
    if (is_closed_) return;
    Events events = std::move(pending_.front());
    lock.unlock();
    for (const TraceEvent& event : events) on_event_(event);
    events.clear();
    lock.lock();
    spare_.push_back(std::move(events));
    pending_.pop_front();
    changed_.notify_one();
  }
}

}  // namespace stepwatch::trace_json
