#pragma once

#include <cstddef>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/watch/alert_book.h"
#include "analysis/watch/own_past.h"

/// What `watch` makes of a live job.
///
/// Every few steps, the latest ones become a Window and get the verdict that `summary` would give
/// them. Beside that, they are held against the job's own past. The findings of both go to an
/// AlertBook, which says when one deserves an alert and when that is over. Nothing here grows with
/// the length of the job, reads a file or looks at a clock.
namespace stepwatch {

/// The steps of a window, where the job is small enough, and those from one window to the next.
constexpr std::size_t kWindowSteps = 64;
constexpr std::size_t kStepsBetweenWindows = 3;

struct RankLoad {
  Rank rank = 0;
  /// How much longer it has lately worked than its peers, as a share of a step; NaN if unknown.
  double excess = 0;
};

/// How a job has done lately.
struct Pace {
  std::optional<Nanos> step_time;
  /// The lengths of some hundred steps, the latest last.
  std::deque<double> lengths;
  std::vector<RankLoad> loads;
  /// Why a finding could be missing; empty if the input would show it.
  std::string doubt;
};

class Monitor {
 public:
  /// Returns the ranks that should time their modules now: a suspect and a peer, or none.
  std::vector<Rank> take(const Window& window, bool is_last = false);

  AlertBook& book() { return book_; }
  const AlertBook& book() const { return book_; }
  const Pace& pace() const { return pace_; }

 private:
  void update_pace(const Window& window, const Verdict& verdict);
  std::vector<Rank> choose_for_detail(const Verdict& verdict);

  OwnPast past_;
  AlertBook book_;
  Pace pace_;
  std::optional<StepId> latest_step_;
  std::size_t steps_seen_ = 0;
  std::size_t doubtful_windows_ = 0;
  /// The ranks that have lately been asked for detail, with the steps seen by then.
  std::map<Rank, std::size_t> detailed_at_;
};

}  // namespace stepwatch
