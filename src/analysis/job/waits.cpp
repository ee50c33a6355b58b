#include "analysis/job/waits.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <span>
#include <tuple>
#include <utility>

#include "base/interruption.h"
#include "base/interval_set.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

/// Some member is always last, so a shorter wait for one says nothing about it.
constexpr double kLeastAbsentShare = 0.1;

/// The member that waited least, and so came last.
struct Shortest {
  Nanos duration = 0;
  Rank rank = 0;
  bool is_tied = false;
};

struct Series {
  std::vector<Shortest> shortest;
  std::int64_t members = 0;
  std::int64_t least_members = 0;
  bool counts_agree = true;

  void add(Rank rank, std::span<const Collective> collectives) {
    if (members++ == 0) shortest.resize(collectives.size(), {INT64_MAX});
    for (const Collective& one : collectives)
      least_members = std::max<std::int64_t>(least_members, one.stated.least_members);
    counts_agree &= shortest.size() == collectives.size();
    for (std::size_t i = 0; counts_agree && i < collectives.size(); ++i) {
      const Nanos duration = collectives[i].time.length();
      if (duration <= shortest[i].duration)
        shortest[i] = {duration, rank, duration == shortest[i].duration};
    }
  }
};

/// What is known so far of one step of one rank.
struct Tally {
  std::vector<Interval> waiting;
  std::vector<Interval> exchanging;
  std::int64_t matched = 0;
  std::int64_t last_arrivals = 0;
  bool has_mismatch = false;
  bool has_lone_collective = false;
};

class Matcher {
 public:
  Matcher(Job& job, bool lacks_ranks, Warnings& warnings)
      : job_(&job),
        warnings_(&warnings),
        lacks_ranks_(lacks_ranks || job.ranks.back().rank >= std::ssize(job.ranks) ||
                     job.world_size > std::ssize(job.ranks)) {}

  void run() {
    for (JobRank& rank : job_->ranks) {
      check_interruption();
      std::vector<Collective>& collectives = rank.by_step.collectives;
      std::ranges::stable_sort(collectives, {}, &Collective::series);
      for_each_series(collectives, [&](const SeriesKey& key, std::span<const Collective> members) {
        series_[key].add(rank.rank, members);
      });
    }
    for (JobRank& rank : job_->ranks) {
      check_interruption();
      std::map<std::optional<StepId>, Tally> tallies;
      for_each_series(rank.by_step.collectives, [&](const SeriesKey& key, auto collectives) {
        add_series(series_[key], collectives, rank, tallies);
      });
      for (StepFigures& step : rank.by_step.steps) conclude(tallies[step.step], step);
      rank.by_step.collectives = std::vector<Collective>();
      note_absent_ranks(rank);
    }
    list_absent_ranks();
    for (const auto& [key, series] : series_)
      warn_about(job_->name_table.collectives[std::get<0>(key)], series);
  }

 private:
  std::optional<std::int64_t> expected_members(const CollectiveKind& kind) const {
    return kind.group_size || !kind.group.empty() ? kind.group_size : job_->world_size;
  }

  bool is_alone(const CollectiveKind& kind, const Series& series) const {
    return series.members == 1 && expected_members(kind) != 1;
  }

  void warn_about(const CollectiveKind& kind, const Series& series) {
    const auto count = std::ssize(series.shortest);
    const auto warn = [&](Problem problem, std::string_view cause) {
      std::string_view operation = split_hcom(kind.operation).operation;
      operation = fitting_prefix(operation.substr(0, operation.find('(')), 60);
      warnings_->add(problem, fmt::format("{} {}", operation, cause), count);
    };
    const auto expected = expected_members(kind);
    const bool shows_more = series.least_members > std::max(series.members, expected.value_or(0));
    if (kind.is_point_to_point) {
      warn(Problem::kUnmatchedCollective, "is point-to-point");
    } else if (!series.counts_agree) {
      warn(Problem::kUnmatchedCollective, "occurs a different number of times on different ranks");
    } else if (shows_more) {
      warn(Problem::kMissingMembers,
           fmt::format("was seen on {} of {} or more ranks", series.members, series.least_members));
    } else if (is_alone(kind, series) && series.least_members == 0) {
      warn(Problem::kUnmatchedCollective, "was seen on one rank only");
    } else if (expected > series.members) {
      warn(Problem::kMissingMembers,
           fmt::format("was seen on {} of {} ranks", series.members, expected.value_or(0)));
    } else if (!expected && lacks_ranks_) {
      warn(Problem::kMissingMembers, "may have members among the ranks not read");
    }
  }

  bool is_absent(std::optional<Rank> rank) const {
    return rank && !std::ranges::binary_search(job_->ranks, *rank, {}, &JobRank::rank);
  }

  /// The members that are there tell the wait best. The rank's own file is asked where some are
  /// not.
  std::optional<Nanos> wait_for_absent(const Collective& collective, const CollectiveKind& kind,
                                       const Series& series) const {
    const StatedWait& stated = collective.stated;
    const bool lacks_members = series.least_members > series.members ||
                               expected_members(kind) > series.members || is_absent(stated.peer);
    if (!stated.length || !lacks_members) return std::nullopt;
    return std::min(*stated.length, collective.time.length());
  }

  void add_series(const Series& series, std::span<const Collective> collectives, JobRank& rank,
                  std::map<std::optional<StepId>, Tally>& tallies) {
    const CollectiveKind& kind = job_->name_table.collectives[collectives.front().kind];
    rank.sends_or_receives |= kind.is_point_to_point;
    for (std::size_t i = 0; i < collectives.size(); ++i) {
      const Collective& collective = collectives[i];
      const Interval time = collective.time;
      Tally& tally = tallies[collective.step];
      if (kind.is_point_to_point) {
        tally.exchanging.push_back(time);
        continue;
      }
      Nanos transfer = time.length();
      const std::optional<Nanos> stated = wait_for_absent(collective, kind, series);
      if (!series.counts_agree) {
        tally.has_mismatch = true;
      } else if (is_alone(kind, series) && !stated) {
        tally.has_lone_collective = true;
      } else {
        const Shortest& last = series.shortest[i];
        transfer = std::min(last.duration, time.length() - stated.value_or(0));
        tally.waiting.push_back({time.start, time.end - transfer});
        ++tally.matched;
        const bool came_last = last.rank == rank.rank && !last.is_tied && stated.value_or(0) == 0;
        tally.last_arrivals += came_last ? 1 : 0;
        if (const auto peer = collective.stated.peer; stated && peer && is_absent(peer))
          waiting_for_[*peer].push_back(tally.waiting.back());
      }
      Nanos& total = rank.transfer_by_group[kind.group];
      total = saturating_add(total, transfer);
    }
  }

  void note_absent_ranks(const JobRank& rank) {
    const std::vector<StepFigures>& steps = rank.by_step.steps;
    double length = 0;
    for (const StepFigures& step : steps) length += static_cast<double>(step.length());
    for (auto& [peer, intervals] : std::exchange(waiting_for_, {})) {
      const Nanos wait = union_length(intervals);
      const double share = static_cast<double>(wait) / std::max(length, 1.0);
      if (steps.empty() || share < kLeastAbsentShare) continue;
      AbsentRank& absent = absent_.try_emplace(peer, AbsentRank{peer}).first->second;
      absent.waiting.push_back(rank.rank);
      if (share <= absent.share_of_time) continue;
      absent.share_of_time = share;
      absent.wait = wait / std::ssize(steps);
      absent.is_per_step = steps.front().step.has_value();
    }
  }

  void list_absent_ranks() {
    for (auto& [rank, absent] : absent_) job_->absent_ranks.push_back(std::move(absent));
    sort_rows(job_->absent_ranks, std::greater{}, &AbsentRank::share_of_time);
    for (const AbsentRank& absent : job_->absent_ranks)
      warnings_->add(Problem::kMissingMembers, put_in_words(absent));
  }

  static void conclude(Tally& tally, StepFigures& step) {
    // Collectives are matched by rank, so those of one rank's several devices cannot be.
    if (!step.times.communication || (step.devices > 1 && step.collectives > 0)) return;
    // A profiler's sums can have communication without listing it.
    if (step.collectives == 0 && step.times.communication > 0) return;
    step.matched_collectives = tally.matched;
    step.last_arrivals = tally.last_arrivals;
    const bool has_others = tally.has_lone_collective || !tally.exchanging.empty();
    if (!tally.has_mismatch && (tally.matched > 0 || !has_others)) {
      step.times.wait = union_length(tally.waiting);
    }
    if (!tally.has_mismatch && !tally.has_lone_collective) {
      tally.waiting.insert(tally.waiting.end(), tally.exchanging.begin(), tally.exchanging.end());
      step.blocked = union_length(tally.waiting);
    }
  }

  Job* job_;
  Warnings* warnings_;
  bool lacks_ranks_;
  std::map<SeriesKey, Series> series_;
  /// Of the rank at hand, by the absent one.
  std::map<Rank, std::vector<Interval>> waiting_for_;
  std::map<Rank, AbsentRank> absent_;
};

}  // namespace

void measure_waits(Job& job, bool lacks_ranks, Warnings& warnings) {
  if (!job.ranks.empty()) Matcher(job, lacks_ranks, warnings).run();
}

}  // namespace stepwatch
