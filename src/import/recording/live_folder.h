#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/warnings.h"
#include "format/recording.h"
#include "import/source.h"

namespace stepwatch::recording {

/// The few bytes of a header that show whether its process gets on.
struct Glance {
  Progress progress;
  Pulse pulse = {};
  bool is_remote = false;
};

/// Empty if the file cannot be read.
std::optional<Glance> glance_at(const InputPath& path);

/// A folder in which jobs begin, end and restart. It need not exist yet.
class LiveFolder {
 public:
  /// `run` is as for `choose_attempt`.
  LiveFolder(Path folder, std::string run) : folder_(std::move(folder)), run_(std::move(run)) {}

  /// Lists the folder. Headers are read only if a process has come, or changed its role. Throws
  /// Error if no attempt can be chosen.
  void refresh(Warnings& warnings);

  /// A source for each rank of the latest attempt. Its first file is the process that runs steps.
  const std::vector<Source>& ranks() const { return ranks_; }
  /// It grows whenever those may have changed.
  std::size_t revision() const { return revision_; }

 private:
  struct Entry {
    Source source;
    Progress progress;
    /// Its recording had been closed when its header was read.
    bool is_final = false;
  };

  bool update_entries();

  Path folder_;
  std::string run_;
  std::map<Path, Entry> entries_;
  std::vector<Source> ranks_;
  std::size_t revision_ = 0;
};

}  // namespace stepwatch::recording
