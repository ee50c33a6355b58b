#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "import/nsight/processes.h"

namespace stepwatch::nsight {

/// NCCL marks each of its calls with an NVTX range, whose payload names the communicator.
class NcclCalls {
 public:
  /// Reads the layouts of the payloads.
  explicit NcclCalls(const sqlite::Database& database);

  /// An export has the payload as bytes, and on request as JSON. Either may be empty.
  struct Call {
    std::string_view name;
    LaunchSite site;
    std::string_view json;
    std::string_view bytes;
  };
  void add(const Process& process, const Call& call);

  /// Gives each of the process's collectives the communicator of the last call before its launch.
  void identify(Process& process) const;
  /// In the largest communicator that the process set up during the capture.
  std::optional<Rank> rank_of(const Process& process) const;

 private:
  struct Payload {
    std::optional<std::uint64_t> communicator;
    std::optional<std::uint64_t> size;
    std::optional<std::uint64_t> rank;
    std::optional<std::uint64_t> bytes;
  };
  struct Known {
    std::optional<std::uint64_t> communicator;
    bool is_point_to_point = false;
    std::optional<std::uint64_t> bytes;
  };
  struct OfProcess {
    std::map<std::pair<ThreadIndex, Nanos>, Known> calls;
    /// Its size and the process's rank in it.
    std::pair<std::int64_t, std::optional<Rank>> largest;
    std::map<std::uint64_t, std::int64_t> sizes;
  };

  Payload decode(const Call& call) const;

  /// By schema and field.
  std::map<std::pair<std::int64_t, std::string>, std::int64_t> offsets_;
  std::map<const Process*, OfProcess> processes_;
};

}  // namespace stepwatch::nsight
