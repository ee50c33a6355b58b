#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "base/text.h"
#include "import/trace_json/process_trace.h"

namespace stepwatch::trace_json {

/// SGLang merges the traces of its ranks into one, with a label such as `[TP01-DP00] ` before each
/// process id. All else is as it was, so ids collide, and the metadata is the first rank's. Other
/// scripts write `[rank 1] `.
class MergedTrace {
 public:
  MergedTrace(const Source& source, const ReadRequest& request, Warnings& warnings)
      : source_(&source), request_(&request), warnings_(&warnings) {}

  /// Returns whether the event has a label. Throws Error if there are too many of those.
  bool take(const TraceEvent& event) {
    if (!event.process.text.starts_with('[') ||
        !starts_with_any(event.process.text, {"[TP", "[rank", "[Rank"}))
      return false;
    add(event);
    return true;
  }
  bool empty() const { return parts_.empty(); }

  /// `whole` is what the file says of itself.
  void push(const Origin& whole, const ProfileSink& sink);

 private:
  void add(TraceEvent event);

  const Source* source_;
  const ReadRequest* request_;
  Warnings* warnings_;
  std::map<std::string, std::unique_ptr<ProcessTrace>, std::less<>> parts_;
};

}  // namespace stepwatch::trace_json
