#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include "import/trace_json/batch_parser.h"
#include "import/trace_json/text_buffer.h"

namespace stepwatch::trace_json {

/// Reads a run of sound events on two threads, which take the batches in turn.
///
/// Each thread inflates its batch, parses it, and hands on its events once the batch before is
/// through. So text and events stay in the cache of one core. Passing them from a thread that
/// parses to one that takes them is slower than using one thread.
class BatchRelay {
 public:
  BatchRelay(TextBuffer& buffer, std::size_t batch_bytes, EventHandler on_event)
      : buffer_(&buffer), batch_bytes_(batch_bytes), on_event_(std::move(on_event)) {}

  /// The buffer must begin just after an event. It is left just after the last one that was handed
  /// on, where the events end or a batch does not parse. Throws what reading or `on_event` throws.
  void run();

 private:
  static constexpr unsigned kThreads = 2;

  struct Runner {
    BatchParser parser;
    /// What lay between the batch and the event before.
    std::string separator;
    std::vector<TraceEvent> events;
    std::size_t consumed = 0;
    std::exception_ptr failure;
  };

  void take_turns(Runner& runner);
  bool load(Runner& runner);
  void hand_on(Runner& runner);

  TextBuffer* buffer_;
  std::size_t batch_bytes_;
  EventHandler on_event_;
  std::array<Runner, kThreads> runners_;
  std::atomic<bool> may_go_on_ = true;

  /// For the buffer, and for the count of the batches that have been taken from it.
  std::mutex mutex_;
  std::uint32_t taken_ = 0;

  /// The batch whose events come next. Only its thread uses what follows.
  std::atomic<std::uint32_t> turn_ = 0;
  /// What was taken from the buffer and has to go back.
  std::string unparsed_;
  std::exception_ptr failure_;
};

}  // namespace stepwatch::trace_json
