#pragma once

#include <memory>
#include <vector>

#include "import/importer.h"
#include "import/trace_json/dialects/dialect.h"
#include "import/trace_json/event_fields.h"
#include "import/trace_json/span_halves.h"

namespace stepwatch::trace_json {

/// Builds the profile of one traced process, by sending each event to the dialect that knows it.
class ProcessTrace {
 public:
  ProcessTrace(const Source& source, const ReadRequest& request, Warnings& warnings);

  void add(const TraceEvent& event);
  void add_metadata(std::string_view key, const nlohmann::json& value);

  Origin& origin() { return builder_.profile().origin; }
  ProfileBuilder& finish();

 private:
  void add_unended(const TraceEvent& event);
  void check_is_one_process();

  const Source* source_;
  Warnings* warnings_;
  ProfileBuilder builder_;
  EventFields fields_;
  /// The most particular comes first.
  std::vector<std::unique_ptr<Dialect>> dialects_;
  SpanHalves halves_;
};

}  // namespace stepwatch::trace_json
