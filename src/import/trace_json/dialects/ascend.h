#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <tuple>
#include <utility>

#include "base/sorted_index.h"
#include "import/hccl_tasks.h"
#include "import/trace_json/dialects/ascend_mstx.h"
#include "import/trace_json/dialects/dialect.h"
#include "import/trace_json/event_fields.h"

namespace stepwatch::trace_json {

/// Collects what only Ascend's trace_view.json has. Its device events carry no category, and the
/// process names that tell them apart may come last, so they are classified at the end.
class AscendDialect final : public Dialect {
 public:
  AscendDialect(ProfileBuilder& builder, EventFields& fields, std::optional<Rank> named_rank)
      : builder_(&builder), fields_(&fields), named_rank_(named_rank), mstx_(builder, fields) {}

  bool take(const TraceEvent& event) override;
  void finish() override;

 private:
  enum class Layer : std::uint8_t { kHost, kRuntime, kHardware, kCommunication, kMstx, kDerived };

  /// A thread and a time on it, which is how flows refer to spans.
  using Point = std::pair<ThreadIndex, Nanos>;

  struct Span {
    Interval time;
    NameId name{};
    ThreadIndex thread = 0;
    std::optional<std::int64_t> connection;
    bool has_task_type = false;
  };
  /// One of the tasks that a collective is made of.
  struct CollectivePart {
    Point start;
    HcclTasks::Task task;
  };
  struct Operator {
    Nanos end = 0;
    NameId name{};
    LaunchIndex launch = kNoLaunch;
  };
  struct RuntimeCall {
    Launch call;
    LaunchIndex launch = kNoLaunch;
  };

  void add_process_name(const TraceEvent& event);
  void add_uncategorised_span(const TraceEvent& event);
  void add_operator(const TraceEvent& event);
  void add_flow_end(const TraceEvent& event);

  Layer layer_of(const Span& span) const;
  void index_runtime_calls();
  ThreadIndex real_thread(ThreadIndex drawn) const;
  LaunchIndex find_launch(const Span& task);
  void add_task(const Span& span, TaskKind kind);
  void link_collective_parts();

  ProfileBuilder* builder_;
  EventFields* fields_;
  std::optional<Rank> named_rank_;
  RareArguments arguments_;
  MstxSpans mstx_;
  std::deque<CollectivePart> collective_parts_;
  /// Indices into the profile's tasks, by process, thread id and start.
  std::map<std::tuple<std::optional<std::int64_t>, std::optional<std::int64_t>, Nanos>, std::size_t>
      collectives_;
  /// Whether anything was seen that only Ascend writes.
  bool is_ascend_ = false;
  bool has_several_devices_ = false;
  std::map<std::optional<std::int64_t>, Layer> layers_;  // By process.
  std::deque<Span> spans_;
  SortedIndex<Point, Operator> operators_;
  std::map<std::optional<std::int64_t>, ThreadIndex> operator_threads_;  // By thread id.
  SortedIndex<std::int64_t, Point> flow_starts_;                         // By flow id.
  SortedIndex<Point, std::int64_t> flow_ids_;                            // By where they end.
  SortedIndex<std::int64_t, RuntimeCall> runtime_calls_;                 // By connection.
};

}  // namespace stepwatch::trace_json
