#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// Keeps `B` and `E` events, which may come in any order, and makes spans of them in the end.
class SpanHalves {
 public:
  /// `thread` is the same number for all events of a thread.
  void add(const TraceEvent& event, std::uint32_t thread, Warnings& warnings);

  using Handler = std::function<void(const TraceEvent&)>;
  /// Each `E` ends the innermost `B` of its thread or, if it has a name, the innermost of that
  /// name. The span has the fields of both. A `B` that never ends goes to `on_open`.
  void pair(const Handler& on_span, const Handler& on_open, Warnings& warnings);

 private:
  struct Half {
    Nanos time = 0;
    bool is_end = false;
    /// In the file, the event before it is a `B` of the same time.
    bool follows_begin = false;
    /// The event's fields in order, each as a byte for its kind, its length and its text.
    std::string fields;
  };

  static TraceEvent event_of(const Half& half);
  /// Sorts one thread's halves, and gives the `E` of each, or null.
  static std::vector<const Half*> find_ends(std::deque<Half>& halves, Warnings& warnings);

  std::map<std::uint32_t, std::deque<Half>> threads_;
};

}  // namespace stepwatch::trace_json
