#pragma once

#include <optional>
#include <span>

#include "import/recording/open_ranges.h"

namespace stepwatch::recording {

/// When and where something ended or was marked.
struct Moment {
  Nanos time = 0;
  MarkerId marker = 0;
};

/// Receives what a lane holds. ChunkDecoder is a template on the final class, so the calls are
/// inlined.
struct Listener {
  virtual ~Listener() = default;

  /// Whether ranges that are known never to end stay among the open ones.
  static constexpr bool kNeedsUnendedRanges = false;

  /// A range that has ended, while it is still among the open ones.
  virtual void on_range(const BegunRange&, ThreadIndex, Moment /*end*/, const OpenRanges&) {}
  virtual void on_launch(const Launch&) {}
  /// One whose thread, or whose data, has come to an end first.
  virtual void on_left_open(const BegunRange&, ThreadIndex, bool /*has_thread_ended*/) {}
  /// One whose stack was given up.
  virtual void on_interrupted(const BegunRange&) {}
  /// The end of a range that this thread has not begun.
  virtual void on_foreign_end(RangeId, Moment) {}
  /// A mark that is no part of a pair.
  virtual void on_mark(const DecodedLabel&, ThreadIndex, Moment) {}
  virtual void on_step(const StepRecord&, ThreadIndex, Nanos) {}
  virtual void on_device_time(const DeviceTimeRecord&) {}
  virtual void on_poll(MarkerId, Nanos) {}
  virtual void on_vitals(const VitalsRecord&) {}
  virtual void on_issue(const IssueRecord&, const CollectiveId&, ThreadIndex, Nanos) {}
  virtual void on_finish(const FinishRecord&, Nanos) {}
  virtual void on_await(const AwaitRecord&) {}
  virtual void on_note(const NoteRecord&, std::string_view /*piece*/, Nanos) {}
  virtual void on_memory(const MemoryRecord&, const DecodedLabel&, Nanos,
                         std::span<const BegunRange> /*open*/) {}
};

}  // namespace stepwatch::recording
