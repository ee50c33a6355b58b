#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "import/importer.h"
#include "import/recording/process_file.h"

/// Cuts a rank's recording into stretches of steps, which can be read one without the others.
///
/// A step's figures depend on the step before, and a device's times arrive some steps late. So a
/// few steps on either side of a stretch are read with it. Each event still belongs to one stretch:
/// that in which it began or, if it outlasts the reading of that one, that in which it ends.
namespace stepwatch::recording {

/// The last step may be unfinished, and a step's figures depend on the end of the one before.
constexpr std::size_t kSpareSteps = 3;

/// Which events a reading answers for. By default, all.
struct Bounds {
  /// What ended before this has partly been overwritten or passed over, so all of it is left out.
  Nanos horizon = 0;
  Interval own{INT64_MIN, INT64_MAX};
  /// Until when the stretch before is read, and this one.
  Nanos read_before = INT64_MIN;
  Nanos read_until = INT64_MAX;

  bool owns(Interval event) const {
    return event.end >= horizon && event.start < own.end && event.end < read_until &&
           (event.start >= own.start || event.end >= read_before);
  }
  bool reaches_end() const { return own.end == INT64_MAX; }
};

/// Where a stretch lies in the files of a rank.
struct StretchPlace {
  /// When a step began, and the steps a few before and a few after it.
  struct Cut {
    StepId step = 0;
    Ticks earlier = 0;
    Ticks at = 0;
    Ticks later = 0;
  };
  using Lane = std::vector<std::pair<std::uint32_t, ChunkHeader>>;
  struct File {
    /// As `find_horizon`.
    Ticks horizon = 0;
    bool has_loss = false;
    /// The chunks to read.
    std::vector<Lane> lanes;

    ChunkIndex chunks() const;
  };

  /// The file whose process runs the steps, and by whose clock the cuts are.
  std::uint32_t leader = 0;
  /// Empty at the start and at the end of the recording.
  std::optional<Cut> from;
  std::optional<Cut> to;
  std::vector<File> files;

  Bounds bounds(const Clock& of_leader) const;
  /// The numbers that its own steps can have.
  Interval steps() const { return {from ? from->step : INT64_MIN, to ? to->step : INT64_MAX}; }
};

/// As Importer::cut.
std::optional<Cutting> cut_recording(const Source& source, std::span<const StepId> cuts);

/// Of a source that has a stretch. Throws Error.
StretchPlace place_of(const Source& source);

/// Leaves the chunks that hold some of `time`, and the last of a lane that has ended before.
void keep_chunks_in(ChunkIndex& chunks, const Clock& clock, Interval time);

/// The time up to which chunks are, or are about to be, overwritten.
Ticks find_horizon(const ProcessFile& file, const ChunkIndex& chunks);

}  // namespace stepwatch::recording
