#include "import/trace_json/batch_relay.h"

#include <utility>

#include "base/parallel.h"
#include "base/text.h"
#include "import/trace_json/framing.h"

namespace stepwatch::trace_json {

void BatchRelay::run() {
  may_go_on_ = true;
  parallel_for(kThreads, kThreads, [&](std::size_t i) { take_turns(runners_.at(i)); });
  if (failure_) std::rethrow_exception(failure_);
  buffer_->put_back(std::exchange(unparsed_, {}));
}

void BatchRelay::take_turns(Runner& runner) {
  for (;;) {
    std::unique_lock lock(mutex_);
    const std::uint32_t batch = taken_;
    // Even a batch that fails takes its turn, since the other thread may be waiting for that.
    try {
      if (!may_go_on_ || !load(runner)) return;
      ++taken_;
      lock.unlock();
      runner.events.clear();
      runner.consumed =
          runner.parser.parse([&](const TraceEvent& event) { runner.events.push_back(event); });
    } catch (...) {
      runner.failure = std::current_exception();
      may_go_on_ = false;
      if (lock) {
        ++taken_;
        lock.unlock();
      }
    }
    for (std::uint32_t turn = 0; (turn = turn_) != batch;) turn_.wait(turn);
    hand_on(runner);
    ++turn_;
    turn_.notify_one();
  }
}

bool BatchRelay::load(Runner& runner) {
  const std::string_view text = buffer_->peek(batch_bytes_);
  if (!trim_front(text).starts_with(',')) return false;
  const std::string_view events = trim_front(trim_front(text).substr(1));
  const std::size_t length = events.starts_with('{') ? guess_batch_length(events) : 0;
  if (length == 0) return false;
  runner.separator = text.substr(0, text.size() - events.size());
  runner.parser.load(events.substr(0, length));
  buffer_->consume(runner.separator.size() + length);
  return true;
}

void BatchRelay::hand_on(Runner& runner) {
  if (!failure_) failure_ = runner.failure;
  if (failure_) return;
  try {
    const std::size_t consumed = unparsed_.empty() ? runner.consumed : 0;
    if (consumed == 0) {
      unparsed_ += runner.separator;
    } else {
      for (const TraceEvent& event : runner.events) on_event_(event);
    }
    unparsed_ += runner.parser.text().substr(consumed);
  } catch (...) {
    failure_ = std::current_exception();
  }
  if (failure_ || !unparsed_.empty()) may_go_on_ = false;
}

}  // namespace stepwatch::trace_json
