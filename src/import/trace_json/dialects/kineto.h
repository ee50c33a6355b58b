#pragma once

#include <set>

#include "import/cuda_calls.h"
#include "import/host_activity.h"
#include "import/trace_json/dialects/dialect.h"
#include "import/trace_json/event_fields.h"
#include "import/trace_json/rare_arguments.h"

namespace stepwatch::trace_json {

/// PyTorch's profiler, on every device that it supports.
class KinetoDialect final : public Dialect {
 public:
  KinetoDialect(ProfileBuilder& builder, EventFields& fields, Parts parts)
      : builder_(&builder),
        profile_(&builder.profile()),
        fields_(&fields),
        parts_(parts),
        launches_(builder) {}

  bool take(const TraceEvent& event) override;
  void take_metadata(std::string_view key, const nlohmann::json& value) override;
  void finish() override;

 private:
  void add_span(const TraceEvent& event);
  void add_operator(const TraceEvent& event);
  void add_launch_or_task(const TraceEvent& event);
  CollectiveId describe_collective(const TraceEvent& event);
  void add_memory(const TraceEvent& event);

  ProfileBuilder* builder_;
  Profile* profile_;
  EventFields* fields_;
  Parts parts_;
  RareArguments arguments_;
  CudaCalls calls_;
  LaunchTable launches_;
  HostActivity activity_;
  /// Until the file names a backend that runs no collective on the host.
  bool may_use_gloo_ = true;
  std::set<NameId> known_groups_;
};

}  // namespace stepwatch::trace_json
