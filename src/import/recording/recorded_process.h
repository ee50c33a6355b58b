#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch::recording {

/// What a launcher has told a process of its job. 0 is unknown, as in recording::Lineage.
struct Rendezvous {
  std::string address;
  /// Of the process, which tells what `localhost` means.
  std::string host;
  std::uint32_t port = 0;
  std::uint64_t id = 0;
  std::uint64_t job_step = 0;
  std::uint32_t attempt = 0;
};

/// What the header of a recording says about its process.
struct RecordedProcess {
  std::string run;
  std::string host;
  std::int64_t id = 0;
  /// With the host and the id, this tells a copy of the file.
  Nanos created = 0;
  /// Until its last heartbeat, or until now if it is known to be alive.
  Interval life;
  std::optional<Rank> rank;
  std::optional<std::int64_t> world_size;
  /// As in recording::Lineage.
  std::uint64_t launch = 0;
  std::int64_t parent = 0;
  Rendezvous rendezvous;
  bool has_recorded = false;
  bool has_steps = false;
  bool has_failed = false;
  bool is_alive = false;
};

}  // namespace stepwatch::recording
