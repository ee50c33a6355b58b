#pragma once

#include <optional>
#include <string>
#include <unordered_map>

#include "base/warnings.h"
#include "import/profile_builder.h"
#include "import/trace_json/trace_event.h"

namespace stepwatch::trace_json {

/// Turns the fields of an event into the terms of the model: names, threads and times.
class Fields {
 public:
  Fields(ProfileBuilder& builder, Warnings& warnings) : builder_(&builder), warnings_(&warnings) {}

  /// An event without a usable interval is counted.
  std::optional<Interval> interval(const TraceEvent& event) {
    const auto interval = event.interval();
    if (!interval) warnings_->add(Problem::kInvalidEvent, event.name.text.substr(0, 80));
    return interval;
  }

  /// A missing name is counted and replaced.
  std::string_view name(const TraceEvent& event) {
    if (event.name.is_present) return event.name.text;
    warnings_->add(Problem::kUnknownName);
    return kUnnamed;
  }

  NameId intern_name(const TraceEvent& event) {
    return builder_->profile().names.intern(name(event));
  }

  ThreadIndex thread(const TraceEvent& event) {
    // Events come in runs from one thread, so the last answer is usually right.
    if (!threads_.empty() && event.process.text == last_process_ && event.thread.text == last_id_) {
      return last_thread_;
    }
    last_process_ = event.process.text;
    last_id_ = event.thread.text;
    const Thread thread{event.process.integer(), event.thread.integer()};
    const auto [entry, is_new] =
        threads_.try_emplace((thread.process ? std::to_string(*thread.process) : last_process_) +
                             '\0' + (thread.id ? std::to_string(*thread.id) : last_id_));
    if (is_new) entry->second = builder_->add_thread(thread);
    return last_thread_ = entry->second;
  }

 private:
  ProfileBuilder* builder_;
  Warnings* warnings_;
  std::unordered_map<std::string, ThreadIndex> threads_;
  std::string last_process_;
  std::string last_id_;
  ThreadIndex last_thread_ = 0;
};

}  // namespace stepwatch::trace_json
