#pragma once

#include <map>
#include <optional>
#include <span>
#include <tuple>
#include <vector>

#include "analysis/watch/alert.h"
#include "analysis/watch/window.h"

namespace stepwatch {

/// Turns the findings of one window after another into alerts.
///
/// A job is judged thousands of times, so what is rare enough for one verdict would be common here.
/// A finding is raised only once it has been made twice running, has shown in enough steps, and
/// has cost enough. Stalls and periodic work are added up across windows.
class AlertBook {
 public:
  /// No further window follows one that `is_last`, so its findings need not be made twice.
  void take(std::span<const Finding> findings, const Window& window, bool is_last = false);
  /// Empty if the job gets on.
  void take_stop(const std::optional<Finding>& stop);
  /// Clears every alert.
  void close();

  /// What has been raised or cleared since the last call, without step and time.
  std::vector<Alert> take_news() { return std::exchange(news_, {}); }
  /// Those that are raised, at their present cost: a stop first, and then the greatest gain.
  std::vector<Finding> raised() const;

 private:
  /// The kind, the ranks that tell two of that kind apart, and whether it has any.
  using Subject = std::tuple<Finding::Kind, std::vector<Rank>, bool>;
  struct Episode {
    double loss = 0;
    std::vector<Rank> ranks;
  };
  struct Track {
    Finding latest;
    std::optional<Finding> as_raised;
    /// While it is raised. It keeps the onset and the module that have left the window.
    Finding shown;
    int raisings = 0;
    /// In how many windows running it has been found, and in which one last.
    std::size_t sightings = 0;
    std::size_t window = 0;
    std::map<StepId, Episode> episodes;

    /// The steps without a sign of it after which it is over.
    double patience(double stride) const;
  };

  static Finding add_episodes(Track& track, Finding finding, const Window& window);
  void clear(std::optional<Finding>& raised);

  std::map<Subject, Track> tracks_;
  std::optional<Finding> stop_;
  std::size_t windows_ = 0;
  std::vector<Alert> news_;
};

bool names_module(const Finding& finding);
/// Whether it would be worth an alert if it went on.
bool is_costly_enough(const Finding& finding);

}  // namespace stepwatch
