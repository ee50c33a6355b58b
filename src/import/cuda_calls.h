#pragma once

#include <cstdint>
#include <deque>

#include "import/launch_table.h"

namespace stepwatch {

/// The calls that one process made of CUDA or HIP, until it is known which launched anything.
class CudaCalls {
 public:
  struct Call {
    std::int64_t correlation = 0;
    Interval host;
    NameId name{};
    ThreadIndex thread = 0;
  };

  void add(const Call& call) { calls_.push_back(call); }

  /// Links the table's tasks to their calls. A launch of a kernel without a task becomes one of the
  /// profile's lost launches, unless it only went into a graph that was being captured.
  void link(LaunchTable& launches, ProfileBuilder& builder);

 private:
  std::deque<Call> calls_;
};

}  // namespace stepwatch
