#pragma once

#include <cstdint>
#include <deque>

#include "import/launch_table.h"
#include "import/trace_json/fields.h"
#include "import/trace_json/rare_arguments.h"

namespace stepwatch::trace_json {

/// Collects the device tasks of a Kineto trace and the calls that launched them.
class KinetoEvents {
 public:
  KinetoEvents(ProfileBuilder& builder, Fields& fields)
      : builder_(&builder),
        profile_(&builder.profile()),
        fields_(&fields),
        launches_(builder.profile()) {}

  /// Takes a span that has a category, and ignores it if it is neither a task nor a launch.
  void add_span(const TraceEvent& event);
  /// Takes an instant named `[memory]`.
  void add_memory(const TraceEvent& event);
  void finish();

 private:
  /// A runtime call, until it is known whether it launched anything.
  struct Call {
    std::int64_t correlation;
    Interval host;
    NameId name;
    ThreadIndex thread;
  };

  ProfileBuilder* builder_;
  Profile* profile_;
  Fields* fields_;
  RareArguments arguments_;
  std::deque<Call> calls_;
  LaunchTable launches_;
};

}  // namespace stepwatch::trace_json
