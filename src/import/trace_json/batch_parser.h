#pragma once

#include <cstddef>
#include <functional>
#include <string_view>
#include <vector>

#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// Parses runs of events with simdjson.
class BatchParser {
 public:
  /// An event's text stays valid for `kept_batches` calls of `parse`, counting its own.
  BatchParser(std::function<void(const TraceEvent&)> on_event, std::size_t kept_batches);
  BatchParser(const BatchParser&) = delete;
  BatchParser& operator=(const BatchParser&) = delete;
  ~BatchParser();

  /// `events` should be objects separated by commas. Hands on the sound ones at its start, and
  /// returns how many bytes they took. A bad byte anywhere in a string can make that 0.
  std::size_t parse(std::string_view events);

 private:
  struct Buffers;
  std::vector<Buffers> buffers_;
  std::size_t turn_ = 0;
  std::function<void(const TraceEvent&)> on_event_;
};

}  // namespace stepwatch::trace_json
