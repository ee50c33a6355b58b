#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "import/file_reading.h"
#include "import/registry.h"

namespace stepwatch {

/// Which of a long run's stretches something is of. Any other run has one.
struct StretchNumber {
  std::uint64_t index = 0;
  std::uint64_t count = 1;

  bool is_first() const { return index == 0; }
  bool is_last() const { return index + 1 == count; }
};

/// Sources that can be read at once, in any order and on any machine that reaches them.
struct Wave {
  struct File {
    /// Among the sources of the run.
    std::uint64_t index = 0;
    Source source;
  };

  std::vector<File> files;
  Superseding superseding;
  /// What was made of the waves before is void, since sources have been given new places.
  bool starts_over = false;
  /// Which of a command's inputs they are of.
  std::uint32_t input = 0;
  /// If set, the files are not to be read, but cut before these steps.
  std::optional<std::vector<StepId>> cuts;
  /// If set, the files are all of this stretch, which is to be reduced where they are read.
  std::optional<StretchNumber> stretch;
};

/// What the last stretch has to know of the files of those before it.
struct EarlierStretches {
  Warnings warnings;
  std::set<std::string> matched;
  std::set<Rank> ranks;

  void merge(EarlierStretches other);
};

/// What was found in a run's sources, once all have been read.
struct Inventory {
  /// Where they were looked for, for messages.
  std::string where;
  /// Of the selected ranks, in file order. Each has a rank.
  std::vector<Capture> captures;
  std::vector<Capture> supplements;
  /// The files that are profiles, whether they were used or not.
  std::vector<Path> files;
  /// Whether some rank was not selected, or could not be read.
  bool left_ranks_out = false;
  /// What the captures refer to.
  std::shared_ptr<const std::vector<Source>> sources;
  StretchNumber stretch;
};

/// Says in which order a run's sources are to be read, and takes stock of what became of them.
/// Formats that supersede others go first, so that a file is read only if it is needed.
class SourceSet {
 public:
  SourceSet(std::vector<Source> sources, std::string where, ReadOptions options,
            Importers importers = all_importers());

  /// No files once all have been read. It depends on the outcomes of the wave before.
  Wave next_wave();
  /// Throws Error if there is no such source.
  void take(std::uint64_t index, FileOutcome outcome);

  /// Gives ranks to the captures that have none. Throws Error if no selected rank is there.
  Inventory finish(Warnings& warnings, const EarlierStretches& earlier = {});
  /// The same for a stretch that is not the last. It may have no captures.
  Inventory finish_stretch(EarlierStretches& noted);

 private:
  const Importer::Traits& traits_of(std::size_t index) const;
  void schedule();
  bool plan_places();
  Superseding find_superseding() const;
  /// Adds all ranks that have files to `seen`, and the expressions that have matched.
  Inventory take_stock(EarlierStretches& seen, Warnings& about_ranks);
  void check_ranks(const Inventory& found, const std::vector<Rank>& ranks,
                   Warnings& warnings) const;
  void check_expressions(const std::set<std::string>& matched, Warnings& warnings) const;

  std::shared_ptr<std::vector<Source>> sources_;
  std::vector<FileOutcome> outcomes_;
  std::string where_;
  ReadOptions options_;
  Importers importers_;
  /// The indices of the sources that are yet to be read.
  std::vector<std::vector<std::size_t>> waves_;
  /// How many of the plans of placement.h have been tried, and what they have to say.
  std::size_t plans_tried_ = 0;
  Warnings notes_;
};

}  // namespace stepwatch
