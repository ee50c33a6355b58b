#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch::sim {

enum class Operation : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kSend,
  kReceive
};

/// One rank's part in a collective, a send or a receive.
struct Message {
  Operation operation = Operation::kAllReduce;
  /// An index into the job's groups.
  int group = 0;
  std::int64_t bytes_in = 0;
  std::int64_t bytes_out = 0;
  std::optional<Rank> peer;
};

/// What the libraries call an operation.
struct OperationNames {
  std::string_view kineto;
  std::string_view range;
  std::string_view nccl;
  std::string_view hccl;
};
const OperationNames& names_of(Operation operation);

struct TraceRange {
  std::string name;
  Interval host;
};

struct TraceLaunch {
  Interval host;
  std::string_view name;
};

struct TraceTask {
  Interval device;
  std::string_view name;
  /// An index into the launches.
  int launch = 0;
  int stream = 0;
  /// An index into the messages.
  std::optional<int> message;

  bool is_copy() const { return name.starts_with("Memcpy"); }
};

/// Added to a trace's times, this gives its host's clock.
constexpr Nanos kTimeBase = 1'750'000'000'000'000'000;

/// What a profiler sees of one rank. Tasks are in the order of their launches.
struct RankTrace {
  Rank rank = 0;
  /// Empty if it is not recorded.
  std::string host;
  /// The indices of the groups that it belongs to.
  std::vector<int> groups;
  /// With the steps, as `ProfilerStep#1` and so on.
  std::vector<TraceRange> ranges;
  std::vector<TraceLaunch> launches;
  std::vector<TraceTask> tasks;
  std::vector<Message> messages;
  std::vector<Interval> host_waits;

  /// Also the id of the one thread.
  std::int64_t process() const { return 4000 + rank; }
};

}  // namespace stepwatch::sim
