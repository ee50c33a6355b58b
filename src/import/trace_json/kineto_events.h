#pragma once

#include <cstdint>
#include <deque>

#include "import/launch_table.h"
#include "import/trace_json/fields.h"

namespace stepwatch::trace_json {

/// Collects the device tasks of a Kineto trace and the calls that launched them.
class KinetoEvents {
 public:
  KinetoEvents(ProfileBuilder& builder, Fields& fields)
      : profile_(&builder.profile()), fields_(&fields), launches_(builder.profile()) {}

  /// Takes a span that has a category, and ignores it if it is neither a task nor a launch.
  void add_span(const TraceEvent& event);
  void finish();

 private:
  /// A runtime call, until it is known whether it launched anything.
  struct Call {
    std::int64_t correlation;
    Interval host;
    NameId name;
    ThreadIndex thread;
  };

  Profile* profile_;
  Fields* fields_;
  std::deque<Call> calls_;
  LaunchTable launches_;
};

}  // namespace stepwatch::trace_json
