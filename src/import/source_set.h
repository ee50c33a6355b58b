#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "import/file_reading.h"
#include "import/registry.h"

namespace stepwatch {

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
};

/// Says in which order a run's sources are to be read, and takes stock of what became of them.
/// Formats that supersede others go first, so that a file is read only if it is needed.
class SourceSet {
 public:
  SourceSet(std::vector<Source> sources, std::string where, ReadOptions options,
            Importers importers = all_importers());

  std::uintmax_t total_bytes() const;

  /// No files once all have been read. It depends on the outcomes of the wave before.
  Wave next_wave();
  /// Throws Error if there is no such source.
  void take(std::uint64_t index, FileOutcome outcome);

  /// Gives ranks to the captures that have none. Throws Error if no selected rank is there.
  Inventory finish(Warnings& warnings);

 private:
  const Importer::Traits& traits_of(std::size_t index) const;
  void schedule();
  bool plan_places();
  Superseding find_superseding() const;
  void check_ranks(const Inventory& found, const std::vector<Rank>& ranks,
                   Warnings& warnings) const;
  void check_expressions(Warnings& warnings) const;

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
