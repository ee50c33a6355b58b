#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <vector>

#include "import/source_set.h"

namespace stepwatch {

/// Decides in which stretches of steps a run is read. Most runs have one, and are read whole.
///
/// The largest source lists its steps, and the cuts are chosen from those. Then all sources are
/// asked to make them. A cut that one refuses is given up, and all are asked again.
class StretchPlan {
 public:
  StretchPlan(std::vector<Source> sources, const ReadOptions& options,
              const std::optional<Stretching>& stretching, Importers importers = all_importers());

  /// Takes in the outcomes of the latest wave.
  bool is_made();
  /// Files to cut, and none once the plan is made.
  Wave next_wave();
  /// Throws Error if there is no such source.
  void take(std::uint64_t index, std::optional<Cutting> cutting);

  // The rest needs the plan to be made.

  /// At least 1.
  std::size_t count() const { return std::max<std::size_t>(kept_.size(), 1); }
  /// What is to be read for a stretch. Call it once for each.
  std::vector<Source> take_sources(std::size_t stretch);
  /// Whether the same machines can read all sources.
  bool is_in_one_place() const { return is_in_one_place_; }
  std::uintmax_t total_bytes() const { return total_bytes_; }
  /// The files that are cut.
  std::vector<Path> files() const;

 private:
  enum class Stage : std::uint8_t { kToList, kListed, kToCut, kCut, kMade };

  Wave ask(std::span<const std::size_t> indices);
  void choose_cuts();
  bool agree();
  void choose_stretches();

  std::vector<Source> sources_;
  Stretching stretching_;
  Stage stage_ = Stage::kMade;
  bool is_in_one_place_ = true;
  std::uintmax_t total_bytes_ = 0;
  /// The sources that are to be cut, the largest first, and their size.
  std::vector<std::size_t> long_;
  std::uintmax_t long_bytes_ = 0;
  /// One for each source. Those without are read whole, with the last stretch.
  std::vector<std::optional<Cutting>> cuttings_;
  std::vector<bool> is_unselected_;
  std::vector<StepId> cuts_;
  /// Those that are read, by the number of cuts before them. Empty if the run is read whole.
  std::vector<std::size_t> kept_;
};

}  // namespace stepwatch
