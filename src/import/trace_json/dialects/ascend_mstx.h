#pragma once

#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "import/trace_json/event_fields.h"
#include "import/trace_json/rare_arguments.h"

namespace stepwatch::trace_json {

/// MSTX in Ascend's trace_view.json, as msprof's msprof_tx_assembler.cpp writes it. A range or mark
/// is a span with an `event_type`. One with a stream is drawn again on the device, where it looks
/// like a task, and an `MsTx` flow joins the two.
class MstxSpans {
 public:
  MstxSpans(ProfileBuilder& builder, EventFields& fields) : builder_(&builder), fields_(&fields) {}

  /// Returns whether the event is an annotation on the host, or an end of its flow.
  bool take(const TraceEvent& event);
  /// For one that only its process shows to be an annotation.
  void add(NameId name, ThreadIndex thread, Interval host);

  /// After the last of those.
  void seal();
  /// Returns whether a span on a stream is an annotation's, and no task.
  bool take_device_span(NameId name, ThreadIndex stream, Interval device);

  void finish(const std::function<ThreadIndex(ThreadIndex)>& real_thread);

 private:
  using Point = std::pair<ThreadIndex, Nanos>;

  struct Annotation {
    Label label;
    Interval host;
    bool is_mark = false;
    std::optional<Interval> device;
  };

  void add_annotation(const TraceEvent& event);

  ProfileBuilder* builder_;
  EventFields* fields_;
  RareArguments arguments_;
  std::vector<Annotation> annotations_;
  std::set<NameId> names_;
  /// By the flow's id, which can exceed 64 bits.
  std::map<std::string, Point> flow_starts_;
  std::map<Point, std::string> flow_ends_;
  std::map<std::pair<Point, NameId>, std::size_t> by_start_;
};

}  // namespace stepwatch::trace_json
