#pragma once

#include <optional>
#include <span>
#include <vector>

#include "import/recording/listener.h"
#include "import/recording/stream_times.h"

namespace stepwatch::recording {

/// What the lanes of one process say about its operations and its waits, in any order.
struct OperationRecords {
  struct Issue {
    /// 0 for a range of HCCL, which has its finish with it.
    OperationId number = 0;
    Moment issued;
    CollectiveId id;
    ThreadIndex thread = 0;
    /// Those of IssueRecord.
    std::uint32_t flags = 0;
    std::optional<Moment> finished;
    std::optional<Nanos> kernel_length;
  };
  struct Finish {
    FinishRecord record;
    Nanos time = 0;
  };
  struct Wait {
    RangeId id = 0;
    ThreadIndex thread = 0;
    Moment start;
    Moment end;
  };

  std::vector<Issue> issues;
  std::vector<Finish> finishes;
  std::vector<Wait> waits;
  std::vector<AwaitRecord> awaits;
  /// When a library's range showed an operation that was not issued in the recorder's sight.
  std::vector<Nanos> unseen;
  /// The ends of all ranges that have a marker.
  std::vector<Moment> marked_ends;
};

/// Ties operations to their waits, and adds them to the profile. `steps` are the process's, in the
/// order of time. They learn where their devices ended, and whether some wait is unknown.
void add_operations(OperationRecords records, StreamTimes& streams, std::span<Step> steps,
                    Profile& profile);

}  // namespace stepwatch::recording
