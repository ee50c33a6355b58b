#pragma once

#include <optional>
#include <vector>

#include "base/interval_set.h"
#include "base/warnings.h"
#include "import/recording/chunk_decoder.h"
#include "import/recording/stream_times.h"
#include "import/recording/stretch.h"

namespace stepwatch::recording {

/// What a first pass over a recording learns, so that a second can hand on its ranges one thread
/// after another, complete and without holding them.
struct RecordingIndex {
  struct Lane {
    std::vector<ChunkEntry> chunks;
    std::vector<RangeEnd> range_ends;
    ChosenLaunches chosen_launches;
    bool has_memory = false;
  };

  ProcessFile file;
  std::vector<Lane> lanes;
  /// The halves of pairs that have no partner.
  std::vector<Mark> lone_marks;
  StreamTimes streams;
  Bounds bounds;
  /// Empty if nothing was recorded.
  std::optional<Interval> extent;
  /// Empty without steps.
  std::optional<ThreadIndex> step_thread;
  /// These count as launches of the thread that runs the steps too.
  IntervalSet autograd_launches{{}};
};

/// Of a profile to which the file has been added.
inline Origin origin_of(const ProcessFile& file, std::optional<Rank> rank, const Profile& profile) {
  return {.format = "stepwatch",
          .rank = rank,
          .world_size = file.world_size(),
          .host = file.host(),
          .has_untimed_waits = profile.origin.has_untimed_waits};
}

/// The part of a recording from some time on.
struct Excerpt {
  ProcessFile file;
  ChunkIndex chunks;
  /// 0 for all of it.
  Ticks since = 0;
  Bounds bounds;
  /// Another stretch reports that the file is cut short or damaged.
  bool is_loss_known = false;
};

/// All that is left of a file within `bounds`, and in `warnings` what is not. Unless `last_steps`
/// is 0, it passes over most of what came before so many.
Excerpt make_excerpt(ProcessFile file, std::size_t last_steps, const Bounds& bounds,
                     Warnings& warnings);

/// Adds to `profile` what is sparse in the file: steps, collectives, and ranges that never ended.
RecordingIndex index_recording(Excerpt excerpt, LabelInterner& labels, Profile& profile,
                               Warnings& warnings);
/// The same, but without the ranges that never ended.
RecordingIndex index_excerpt(Excerpt excerpt, LabelInterner& labels, Profile& profile);
/// Enough to follow the levels of memory through the whole file, with no pass over its events.
RecordingIndex index_for_memory(const ProcessFile& file);

}  // namespace stepwatch::recording
