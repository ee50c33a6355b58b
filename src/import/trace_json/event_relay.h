#pragma once

#include <condition_variable>
#include <cstddef>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// Has a second thread take events, in their order, while the next ones are parsed.
class EventRelay {
 public:
  /// The text of so many batches must stay valid, counting the one that is being added to.
  static constexpr std::size_t kBatches = 4;

  /// Throws std::system_error if there can be no more threads.
  explicit EventRelay(std::function<void(const TraceEvent&)> on_event);
  EventRelay(const EventRelay&) = delete;
  EventRelay& operator=(const EventRelay&) = delete;
  /// Drops the events that have not been taken.
  ~EventRelay();

  void add(const TraceEvent& event) { filling_.push_back(event); }
  // These two throw what `on_event` has thrown.
  void end_batch() { pass_on(kBatches - 1); }
  /// Returns when all events have been taken.
  void drain() { pass_on(0); }

 private:
  using Events = std::vector<TraceEvent>;

  void pass_on(std::size_t most_pending);
  void take_batches();

  std::function<void(const TraceEvent&)> on_event_;
  Events filling_;
  std::mutex mutex_;
  std::condition_variable changed_;
  /// The first is being taken.
  std::deque<Events> pending_;
  std::vector<Events> spare_;
  std::exception_ptr failure_;
  bool is_closed_ = false;
  std::thread thread_;
};

}  // namespace stepwatch::trace_json
