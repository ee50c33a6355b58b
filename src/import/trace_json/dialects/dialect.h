#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// One profiler's use of the Chrome trace format. What tells a file's dialect may come last in it,
/// so each event is offered to the dialects in turn, and all of them fill one profile.
class Dialect {
 public:
  Dialect() = default;
  Dialect(const Dialect&) = delete;
  Dialect& operator=(const Dialect&) = delete;
  virtual ~Dialect() = default;

  /// Returns whether the event is of this dialect, and then no other sees it.
  virtual bool take(const TraceEvent& event) = 0;
  virtual void take_metadata(std::string_view /*key*/, const nlohmann::json& /*value*/) {}
  /// Called after the last event, for the last dialect first.
  virtual void finish() = 0;
};

}  // namespace stepwatch::trace_json
