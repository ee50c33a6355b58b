#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string_view>

#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

using EventHandler = std::function<void(const TraceEvent&)>;

/// Parses runs of events with simdjson.
class BatchParser {
 public:
  BatchParser();
  BatchParser(const BatchParser&) = delete;
  BatchParser& operator=(const BatchParser&) = delete;
  ~BatchParser();

  /// Copies `events`, which should be objects separated by commas.
  void load(std::string_view events);
  std::string_view text() const;

  /// Hands on the sound events at the start of the text, and returns how many bytes they took. A
  /// bad byte anywhere in a string can make that 0. They are valid until the next `load`.
  std::size_t parse(const EventHandler& on_event);

 private:
  struct Buffers;
  std::unique_ptr<Buffers> buffers_;
};

}  // namespace stepwatch::trace_json
