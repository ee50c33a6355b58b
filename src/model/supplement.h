#pragma once

#include <optional>
#include <vector>

#include "base/ids.h"
#include "base/string_pool.h"
#include "base/time.h"

namespace stepwatch {

/// What only msprof-analyze's recipes need, in the terms of Ascend's profiler.
struct Supplement {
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
  };

  struct RuntimeCall {
    Interval host;
    NameId name{};
  };

  /// The profiler's own breakdown of a step, in microseconds.
  struct StepTrace {
    std::optional<StepId> step;
    double computing = 0;
    double communication_not_overlapped = 0;
    double overlapped = 0;
    double communication = 0;
    double free = 0;
  };

  std::vector<ComputeOperator> compute_operators;
  std::vector<CommunicationOperator> communication_operators;
  std::vector<RuntimeCall> runtime_calls;
  std::vector<Interval> copies;
  std::vector<StepTrace> step_traces;

  bool empty() const {
    return compute_operators.empty() && communication_operators.empty() && runtime_calls.empty() &&
           copies.empty() && step_traces.empty();
  }
};

}  // namespace stepwatch
