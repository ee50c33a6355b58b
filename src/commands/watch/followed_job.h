#pragma once

#include <map>
#include <optional>
#include <span>
#include <vector>

#include "analysis/hang/stop.h"
#include "analysis/watch/outlook.h"
#include "analysis/watch/step_counter.h"
#include "commands/watch/routine.h"
#include "import/recording/live_folder.h"
#include "import/recording/tail.h"

namespace stepwatch::commands {

/// One attempt of a live job. It decides when to read what, and hands that to a Monitor.
///
/// A glance at each rank's header is cheap, and shows steps, ends and silence. Events are read only
/// once the job has got a few steps further, and the ranks' last moves only once it has not.
class FollowedJob {
 public:
  FollowedJob(std::optional<Nanos> hang_after, unsigned jobs)
      : hang_after_(hang_after), jobs_(jobs) {}

  /// As LiveFolder gives them.
  void set_ranks(std::span<const Source> sources);
  /// Whether these are the ranks of this attempt, perhaps with more.
  bool is_among(std::span<const Source> sources) const;

  /// Whether that attempt is this one's restart, and not a job beside it.
  bool gives_way_to(const RunLabel& other) const;

  /// Does what is due.
  void look(Warnings& warnings);
  /// Takes stock at once, and clears every alert, since another attempt has taken its place.
  void give_up(Warnings& warnings);

  bool has_ended() const { return has_ended_; }
  bool has_stopped() const { return stopped_since_.has_value(); }
  /// None of its files could be read at the last try.
  bool is_lost() const { return lost_since_.has_value(); }
  bool has_steps() const { return step_.has_value(); }
  std::vector<Alert> take_alerts();
  void describe(Outlook& outlook) const;

 private:
  struct Member {
    Source source;
    recording::Tail tail;
    recording::Glance glance;
    SteadyClock::time_point heard_at = SteadyClock::now();
    /// It has ended, or has given no sign of life for a while.
    bool is_in_doubt = false;
  };

  /// The roots of a hang, and the range that the first was in.
  using Place = std::pair<std::vector<Rank>, std::string>;

  void glance();
  std::vector<Standing> read_standings(Warnings& warnings) const;
  /// Whether the job has stood still at this place before, for about as long, and gone on.
  bool is_known_pause(const Stop& stop, std::span<const Standing> ranks, Nanos length);
  void check_standings(bool is_last, Warnings& warnings);
  std::optional<Finding> find_sure_stop(std::span<const Standing> ranks, bool is_last);
  void judge_steps(Warnings& warnings);
  /// No standstill that is shorter can be a hang.
  SteadyClock::duration least_hang() const;

  std::optional<Nanos> hang_after_;
  unsigned jobs_;
  std::map<Rank, Member> members_;
  StepCounter counter_;
  Monitor monitor_;
  // Under half a core together, since the last two are seldom needed at once.
  Routine glancing_{0.05};
  Routine judging_{0.38};
  Routine checking_{0.3};

  std::optional<StepId> step_;
  /// How many steps the job has begun since it was last judged, as far as the glances tell.
  std::size_t unjudged_steps_ = kStepsBetweenWindows;
  std::size_t window_steps_ = kWindowSteps;
  bool is_remote_ = false;
  bool has_doubts_ = false;
  bool has_ended_ = false;
  SteadyClock::time_point stepped_at_ = SteadyClock::now();
  SteadyClock::time_point doubted_at_;
  SteadyClock::time_point next_check_;
  std::optional<SteadyClock::time_point> stopped_since_;
  std::optional<SteadyClock::time_point> lost_since_;
  /// By the ranks' clocks, as of the last check.
  Nanos moved_at_ = 0;
  /// Where the job stands still, and since when.
  std::optional<std::pair<Place, SteadyClock::time_point>> pause_;
  std::map<Place, SteadyClock::duration> ended_pauses_;
};

}  // namespace stepwatch::commands
