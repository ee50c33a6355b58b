#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/ids.h"
#include "base/run_label.h"
#include "import/recorded_process.h"

namespace stepwatch {

enum class Container : std::uint8_t { kDatabase, kJson, kRecording };

/// The tool whose naming convention an Ascend database follows.
enum class Producer : std::uint8_t { kUnknown, kTorchNpu, kMindSpore, kMsprof, kMsmonitor };

/// A file that may hold a profile, with what its name and surroundings say about it.
struct Source {
  Path path;
  Container container = Container::kJson;
  std::uintmax_t size = 0;
  /// With the path and the size, this tells one file that two machines have listed.
  std::uint64_t modified = 0;
  /// The user named this file, not a folder above it.
  bool is_explicit = false;
  /// Nothing else was found.
  bool is_alone = false;

  Producer producer = Producer::kUnknown;
  /// From a metadata file nearby, or a recording's header.
  std::optional<Rank> stated_rank;
  /// From the name of the file or of its folder.
  std::optional<Rank> named_rank;
  /// From a name such as `<host>_<pid>.<time>.pt.trace.json`.
  std::string named_host;
  /// Files with the same non-empty folder here are forms of one capture.
  Path capture_folder;
  /// When the capture was made, as the digits in its name; greater is later.
  std::optional<std::int64_t> timestamp;
  /// Orders sources that have no rank, before file order does.
  std::string host_id;
  std::int64_t device = 0;

  /// The recordings of the rank's later processes, which `size` includes.
  std::vector<Path> more_paths;
  /// Of a recording, until its run is chosen.
  std::optional<RecordedProcess> recorded;
  /// Of a recording, from then on.
  std::optional<RunLabel> run;
  /// Sources of one place can be read by the same machines.
  std::uint32_t place = 0;

  std::vector<Path> all_paths() const {
    std::vector<Path> paths = {path};
    paths.insert(paths.end(), more_paths.begin(), more_paths.end());
    return paths;
  }
};

}  // namespace stepwatch
