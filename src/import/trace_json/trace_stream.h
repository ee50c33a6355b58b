#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/warnings.h"
#include "import/stream/byte_stream.h"
#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

class TraceVisitor {
 public:
  TraceVisitor() = default;
  TraceVisitor(const TraceVisitor&) = delete;
  TraceVisitor& operator=(const TraceVisitor&) = delete;
  virtual ~TraceVisitor() = default;

  virtual void on_event(const TraceEvent& event) = 0;

  /// Gets distributedInfo, baseTimeNanoseconds, host_name and an export's header, before or after
  /// the events, as JSON text.
  virtual void on_metadata(std::string_view key, std::string_view json) = 0;
};

struct StreamResult {
  enum class Ending : std::uint8_t {
    kComplete,
    /// The text is not JSON at all, or ends too early.
    kBroken,
    /// The text is JSON-like, but part of it makes no sense or exceeds a limit.
    kMalformed,
  };

  Ending ending = Ending::kComplete;
  /// Whether there were events with a phase, or keys that only a trace has.
  bool is_trace = false;
  /// Why the ending is broken or malformed.
  std::string cause;
};

/// Walks a Chrome trace, or one event to a line, holding only about `chunk_bytes` of it at a time.
/// A damaged event is mended or dropped, and counted in `warnings`. With a spare thread, the
/// visitor gets its events on either thread, but in their order and never on both at once.
StreamResult stream_trace(ByteStream& stream, std::size_t chunk_bytes, TraceVisitor& visitor,
                          Warnings& warnings, bool has_spare_thread = false);

}  // namespace stepwatch::trace_json
