#pragma once

#include <array>
#include <string>
#include <unordered_set>
#include <utility>
#include <vector>

#include "import/recording/clock.h"
#include "import/recording/listener.h"
#include "model/last_moves.h"

namespace stepwatch::recording {

/// Listens to the last chunks of a process's lanes, for what is open and what it did last.
class MoveCollector final : public Listener {
 public:
  /// The steps of the process run on the thread with this id.
  MoveCollector(const Profile& profile, std::int64_t step_thread)
      : profile_(&profile), step_thread_(step_thread) {}

  void on_range(const BegunRange& range, ThreadIndex thread, Moment end,
                const OpenRanges& /*open*/) override;
  void on_left_open(const BegunRange& range, ThreadIndex thread, bool has_thread_ended) override;
  void on_mark(const DecodedLabel& /*label*/, ThreadIndex thread, Moment when) override;
  void on_step(const StepRecord& record, ThreadIndex /*thread*/, Nanos time) override;
  void on_device_time(const DeviceTimeRecord& record) override { passed_.insert(record.marker); }
  void on_poll(MarkerId /*marker*/, Nanos time) override;
  void on_issue(const IssueRecord& record, const CollectiveId& id, ThreadIndex thread,
                Nanos time) override;
  void on_await(const AwaitRecord& record) override { awaits_.push_back(record); }
  void on_note(const NoteRecord& record, std::string_view piece, Nanos time) override;

  /// The caller removes those that have ended in some other way, before `finish`.
  std::vector<std::pair<BegunRange, ThreadIndex>>& open() { return open_; }

  /// The header has the steps at any level, and however long ago they began.
  LastMoves finish(const Progress& progress, const Clock& clock);

 private:
  struct Issued {
    OperationId id = 0;
    MarkerId marker = 0;
    CollectiveId collective;
    Call::Stage stage = Call::Stage::kIssued;
  };
  struct Wait {
    RangeId id = 0;
    Moment start;
    Moment end;
  };
  struct Noted {
    Nanos time = 0;
    std::string text;
  };

  bool is_of_step(ThreadIndex thread) const;
  bool counts(const BegunRange& range, ThreadIndex thread) const;
  bool has_passed(MarkerId marker) const { return marker == 0 || passed_.contains(marker); }
  void set_stage(RangeId wait, Call::Stage stage);
  const Wait* find_failed_wait() const;
  /// Returns the first wait that the device has not got past, if any.
  const Wait* follow_waits(const Wait* failed);
  void list_calls(LastMoves& moves, std::int64_t world_size) const;
  void add_notes(LastMoves& moves) const;

  const Profile* profile_;
  std::int64_t step_thread_;
  std::vector<std::pair<BegunRange, ThreadIndex>> open_;
  std::vector<Issued> issued_;
  std::vector<Wait> waits_;
  std::vector<AwaitRecord> awaits_;
  std::unordered_set<MarkerId> passed_;
  std::vector<Nanos> wait_failures_;
  /// The latest stack and exception.
  std::array<Noted, 2> notes_;
  /// The latest of each. An exception ends ranges too, but begins none.
  Nanos begun_at_ = 0;
  Nanos ended_at_ = 0;
  Nanos step_began_ = 0;
};

}  // namespace stepwatch::recording
