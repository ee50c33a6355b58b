#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "base/selection.h"
#include "import/captures.h"
#include "import/importer.h"

namespace stepwatch {

/// What an analysis allows of a long run, which is more than memory holds.
struct Stretching {
  /// What lies far from these steps need not be read.
  Selection steps;
  /// It can take those one stretch after another.
  bool may_split = false;
  /// How many steps a stretch has. With 0, that depends on their size.
  std::size_t length = 0;
};

/// What to read of every file.
struct ReadOptions {
  Parts parts;
  Choices choices;
  Selection ranks;
  /// Where a file's name and its metadata give different ranks.
  bool prefers_named_rank = false;
  /// Captures that use the same ranks or steps are to be fitted together, as placement.h says.
  bool places_captures = false;
};

/// The files that have been read first, and that other main files of their ranks give way to.
struct Superseding {
  /// As a warning calls each, such as "the database a.db".
  std::map<Rank, std::string> of_rank;
  std::set<Path> capture_folders;
};

/// What became of one file.
struct FileOutcome {
  std::vector<Capture> captures;
  /// Those that were left unread or could not be read.
  std::set<Rank> unread_ranks;
  /// Each rank as the file counts it, read or not, with its replica if it has one.
  std::set<std::pair<Rank, std::optional<std::int64_t>>> own_ranks;
  /// The expressions of `choices` that have matched.
  std::set<std::string> matched;
  bool is_profile = true;
  /// In the place of all else, if the file was only to be cut.
  std::optional<Cutting> cutting;
  Warnings warnings;
};

/// As a ProfileSink. The capture's id counts only within the file, and its rank may be unknown.
using CaptureSink = std::function<std::unique_ptr<EventSink>(Profile&, const Capture&, Warnings&)>;

/// As Importer::cut. What is wrong with a file that cannot be cut shows when it is read.
FileOutcome cut_file(const Importer& importer, const Source& source, std::span<const StepId> cuts);

/// Pushes each profile of a selected rank, or of an unknown one. A file that cannot be read is a
/// warning of the outcome. `on_progress` hears of the whole of the file's size in the end.
/// A lack of memory is no fault of the file, and is thrown: the ranks that fit would mislead.
FileOutcome read_file(const Importer& importer, const Source& source, const ReadOptions& options,
                      const Superseding& superseding, const ProgressSink& on_progress,
                      const CaptureSink& sink);

}  // namespace stepwatch
