#pragma once

#include <optional>
#include <vector>

#include "base/ids.h"
#include "base/string_pool.h"
#include "base/time.h"

namespace stepwatch {

/// Device work as the runtime describes it, by operator, type and shape, with no link to a range.
struct Operators {
  struct ComputeOperator {
    Interval device;
    std::optional<NameId> name;
    std::optional<NameId> type;
    std::optional<NameId> task_type;
    std::optional<NameId> input_shapes;
    /// The start of its runtime call.
    std::optional<Nanos> dispatched;
  };

  struct CommunicationOperator {
    Interval device;
    std::optional<NameId> name;
    std::optional<NameId> type;
    std::optional<NameId> group;
    std::optional<Nanos> dispatched;
    std::optional<NameId> data_type;
    std::optional<std::int64_t> bytes;
  };

  /// Any task, waits and markers included, with the calls that launched it.
  struct Task {
    Interval device;
    std::optional<NameId> type;
    std::optional<Interval> framework;
    std::optional<Interval> runtime;
  };

  struct RuntimeCall {
    Interval host;
    NameId name{};
  };

  std::vector<ComputeOperator> compute;
  std::vector<CommunicationOperator> communication;
  std::vector<RuntimeCall> runtime_calls;
  std::vector<Interval> copies;
  std::vector<Task> tasks;

  bool empty() const {
    return compute.empty() && communication.empty() && runtime_calls.empty() && copies.empty();
  }
};

/// A step's breakdown as the profiler worked it out, in microseconds.
struct StatedBreakdown {
  std::optional<StepId> step;
  double computing = 0;
  double communication_not_overlapped = 0;
  double overlapped = 0;
  double communication = 0;
  double free = 0;
  double stage = 0;
  double bubble = 0;
  double not_overlapped_without_receives = 0;
  double preparing = 0;
};

}  // namespace stepwatch
