#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/warnings.h"
#include "import/profile_builder.h"
#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// Turns the fields of an event into the terms of the model: names, threads and times.
class EventFields {
 public:
  EventFields(ProfileBuilder& builder, Warnings& warnings)
      : builder_(&builder), warnings_(&warnings) {}

  /// An event without a usable interval is counted.
  std::optional<Interval> interval(const TraceEvent& event);

  /// A missing name is counted and replaced.
  std::string_view name(const TraceEvent& event);
  NameId intern_name(const TraceEvent& event) {
    return builder_->profile().names.intern(name(event));
  }

  ThreadIndex thread(const TraceEvent& event);
  CollectiveId collective(const TraceEvent& event);

 private:
  ProfileBuilder* builder_;
  Warnings* warnings_;
  std::unordered_map<std::string, ThreadIndex> threads_;
  std::string last_process_;
  std::string last_id_;
  ThreadIndex last_thread_ = 0;
};

}  // namespace stepwatch::trace_json
