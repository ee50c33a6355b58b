#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/selection.h"
#include "import/captures.h"
#include "import/reader.h"

namespace stepwatch::app {

struct LoadOptions {
  Parts parts;
  Patterns as_range;
  Selection ranks;
  unsigned jobs = 0;
  /// msprof-analyze trusts a file's name over its metadata.
  bool prefer_named_rank = false;
};

/// The databases that have been read, which JSON of the same rank or capture gives way to.
struct Databases {
  std::map<Rank, Path> of_rank;
  std::set<Path> folders;
};

/// What became of one file.
struct FileOutcome {
  std::vector<Capture> captures;
  /// Those that were left unread or could not be read.
  std::set<Rank> unread_ranks;
  /// The expressions of `as_range` that have matched.
  std::set<std::string> matched;
  bool is_profile = true;
  Warnings warnings;
};

using ProfileConsumer = std::function<void(Profile&&, const Capture&, Warnings&)>;
using ProgressSink = std::function<void(std::uintmax_t bytes)>;

/// Hands on each profile of a selected rank, or of an unknown one. A file that cannot be read is a
/// warning of the outcome. `on_progress` hears of the whole of the file's size in the end.
FileOutcome read_file(const Source& source, const LoadOptions& options, const Databases& databases,
                      const ProgressSink& on_progress, const ProfileConsumer& consume);

}  // namespace stepwatch::app
