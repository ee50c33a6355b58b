#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/run_label.h"
#include "import/stream/files.h"

namespace stepwatch {

/// What the names of a file and its folders, and the metadata files around it, say about it.
struct Surroundings {
  /// From the name of the file or of its folder.
  std::optional<Rank> named_rank;
  std::string named_host;
  /// Files with the same non-empty folder here are forms of one capture.
  Path capture_folder;
  /// When the capture was made, as the digits in its name; greater is later.
  std::optional<std::int64_t> timestamp;
  /// Files of different frameworks are of different runs. Empty if unknown.
  std::string framework;
  /// These order sources that have no rank, before file order does.
  std::string host_id;
  std::int64_t device = 0;
  /// As in `DP-1` or `replica1`.
  std::optional<std::int64_t> replica;
};

/// How a source's profiles fit among the others, which is known only once all have been read.
struct Placement {
  /// Set if replicas each count their ranks from 0. They then follow one another.
  std::int64_t replicas = 0;
  std::int64_t ranks_per_replica = 0;
  // By Origin::part, or 0.
  std::set<std::uint32_t> left_out;
  std::map<std::uint32_t, StepId> step_shifts;
};

/// The part of a long source that is to be read.
struct Stretch {
  /// In a form of the importer's own. Empty for the whole source.
  std::string place;
  /// No later part is read.
  bool is_final = true;
};

/// A file that an importer has claimed. It can be sent to another machine, and read there.
struct Source {
  Path path;
  /// The name of that importer.
  std::string importer;
  std::uintmax_t size = 0;
  /// With the path, this tells one file that two machines have listed.
  std::string identity;
  /// The user named this file, not a folder above it.
  bool is_explicit = false;
  /// Nothing else was found.
  bool is_alone = false;
  Packing packing;
  Placement placement;
  Stretch stretch;

  /// From a metadata file nearby, or the file's header.
  std::optional<Rank> stated_rank;
  Surroundings surroundings;
  /// What the importer's `describe` has noted for its `choose`, in a form of its own.
  std::string notes;

  /// Files that are read together with this one. `size` includes them.
  std::vector<Path> more_paths;
  /// Set where a folder can hold several runs, and one has been chosen.
  std::optional<RunLabel> run;
  /// Sources of one place can be read by the same machines.
  std::uint32_t place = 0;
  /// What relative paths start from on the machine that reads; empty for its working folder.
  Path base;

  InputPath file() const { return {path, base}; }

  std::vector<InputPath> all_files() const {
    std::vector<InputPath> files = {file()};
    for (const Path& other : more_paths) files.emplace_back(other, base);
    return files;
  }
};

}  // namespace stepwatch
