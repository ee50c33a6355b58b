#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include <memory>
#include "analysis/comm/clock_offset.h"
#include "base/selection.h"
#include "export/perfetto/event_stream.h"
#include "export/perfetto/tracks.h"
#include "model/sink.h"

namespace stepwatch {

/// Streams profiles into one Chrome trace, with a process for each rank.
class TimelineWriter {
 public:
  TimelineWriter(TextSink& sink, std::span<const ClockOffset> clocks, bool lost_input);

  /// Returns the sink for the profile's events, in which pairs of marks must be ranges already. Of
  /// memory, it shows the levels in `steps`. `zero` is where the timeline begins, by the clock of
  /// the profile's host. Profiles must come one after another.
  std::unique_ptr<EventSink> add_profile(const Profile& profile, Rank rank, Nanos zero,
                                         const Selection& steps);

  void finish() { events_.finish(); }

 private:
  /// A range or a launch, which share the tracks of their thread.
  struct HostSpan {
    ThreadIndex thread = 0;
    Interval time;
    const Range* range = nullptr;
    const Launch* launch = nullptr;
  };

  class Sink;

  void begin(const Profile& profile, Rank rank, Nanos zero);
  void add(const Batch& batch);
  void add_level(const MemoryEvent& level);
  void add_steps();
  void add_recoveries();
  void add_host_spans(const Batch& batch);
  void add_launch(const Launch& launch, std::int64_t track);
  void add_marks(std::span<const Mark> marks);
  void add_open_ranges();
  void add_groups();
  void add_host_collectives();
  void add_tracking(const Tracking& tracking, Nanos start);
  void add_host_waits();
  void add_blocking_calls();
  void add_tasks();
  void add_operator(CallIndex index);
  void add_lost_launches();
  void add_domain(const Label& label);
  void add_collective_id(const CollectiveId& id);
  std::string_view name(NameId id) const { return profile_->names[id]; }

  EventStream events_;
  Tracks tracks_;
  const Profile* profile_ = nullptr;
  bool is_first_batch_ = false;
  /// By launch site.
  std::vector<std::int64_t> launch_tracks_;
};

}  // namespace stepwatch
