#include "import/recording/attempts.h"

#include <algorithm>
#include <cstdlib>
#include <map>
#include <numeric>
#include <ranges>
#include <tuple>
#include <utility>

#include "base/interruption.h"
#include "base/sort_rows.h"
#include "format/environment.h"
#include "import/recording/rendezvous.h"

namespace stepwatch::recording {
namespace {

/// More than the clocks of one cluster differ.
constexpr Nanos kLongestClockSkew = 60'000'000'000;

/// Negative for a gap.
Nanos overlap(Interval a, Interval b) {
  return std::min(a.end, b.end) - std::max(a.start, b.start);
}

void sort_by_start(std::vector<Attempt>& attempts) {
  sort_rows(attempts, {}, [](const Attempt& one) { return one.life.start; });
}

/// Sorts the processes of one rank of one run, as they begin, into that rank's attempts.
class RankHistory {
 public:
  void add(std::size_t index, const RecordedProcess& process) {
    Attempt* attempt = find_attempt_of(process);
    if (attempt == nullptr) {
      attempt = &attempts_.emplace_back(
          Attempt{.run = process.run, .life = process.life, .launch = process.launch});
      if (process.rank) attempt->ranks = {*process.rank};
    }
    attempt->members.push_back(index);
    Known& known = by_process_[{process.host, process.launch, process.id}];
    known.attempt = attempt - attempts_.data();
    known.has_steps |= process.has_steps;
    if (attempt->has_steps && !process.has_steps) return;
    // A launcher may outlive several attempts, so the process with the steps speaks for its rank.
    if (process.has_steps && !std::exchange(attempt->has_steps, true)) {
      attempt->life = process.life;
      if (process.world_size) attempt->world_size.reset();
    }
    attempt->life = hull(attempt->life, process.life);
    if (process.rank && !attempt->world_size) attempt->world_size = process.world_size;
    complete(attempt->rendezvous, process.rendezvous);
  }

  std::vector<Attempt>& attempts() { return attempts_; }

 private:
  struct Known {
    std::size_t attempt = 0;
    bool has_steps = false;
  };

  static bool may_belong(const RecordedProcess& process, const Attempt& attempt) {
    return !contradict(process.rendezvous, attempt.rendezvous) &&
           !differ(process.rendezvous.attempt, attempt.rendezvous.attempt) &&
           !differ(process.rendezvous.job_step, attempt.rendezvous.job_step);
  }

  Attempt* find_attempt_of(const RecordedProcess& process) {
    const auto find = [&](std::int64_t id) {
      const auto found = by_process_.find({process.host, process.launch, id});
      return found != by_process_.end() ? &found->second : nullptr;
    };
    // It has stopped and started again.
    if (const Known* itself = find(process.id);
        itself != nullptr && itself->has_steps && may_belong(process, attempts_[itself->attempt])) {
      return &attempts_[itself->attempt];
    }
    // It helps a process that runs steps. The children of one that runs none may be its attempts.
    if (const Known* parent = find(process.parent); parent != nullptr && parent->has_steps) {
      return &attempts_[parent->attempt];
    }
    for (Attempt& attempt : std::views::reverse(attempts_)) {
      const bool is_near =
          attempt.launch == process.launch || overlap(attempt.life, process.life) >= 0;
      if (is_near && !(attempt.has_steps && process.has_steps) && may_belong(process, attempt)) {
        return &attempt;
      }
    }
    return nullptr;
  }

  std::vector<Attempt> attempts_;
  /// By host, launch and id.
  std::map<std::tuple<std::string, std::uint64_t, std::int64_t>, Known> by_process_;
};

/// Each has one rank, or none.
std::vector<Attempt> find_attempts_of_ranks(std::span<const RecordedProcess> processes) {
  std::vector<std::size_t> order(processes.size());
  std::iota(order.begin(), order.end(), 0);
  sort_rows(order, {}, [&](std::size_t i) { return processes[i].life.start; });
  std::map<std::pair<std::string, std::optional<Rank>>, RankHistory> histories;
  for (const std::size_t i : order) {
    histories[{processes[i].run, processes[i].rank}].add(i, processes[i]);
  }
  std::vector<Attempt> attempts;
  for (auto& [key, history] : histories) {
    std::ranges::move(history.attempts(), std::back_inserter(attempts));
  }
  sort_by_start(attempts);
  return attempts;
}

bool may_be_one_run(const Attempt& a, const Attempt& b) {
  return a.run == b.run ||
         (a.run.starts_with(environment::kMadeUpRun) && b.run.starts_with(environment::kMadeUpRun));
}

bool share_a_rank(const Attempt& a, const Attempt& b) {
  if (a.ranks.size() > b.ranks.size()) return share_a_rank(b, a);
  return std::ranges::any_of(a.ranks, [&](Rank rank) { return b.ranks.contains(rank); });
}

/// As two jobs do, and unlike an attempt that lingers into the next.
bool run_side_by_side(const Attempt& a, const Attempt& b) {
  return overlap(a.life, b.life) > std::min(a.life.length(), b.life.length()) / 2;
}

/// What ties ranks together, strongest first.
enum class Bond : std::uint8_t { kLaunch, kRendezvous, kNone };

/// One pass over the parts of jobs, which joins those that have at least a certain bond.
class Joiner {
 public:
  Joiner(std::vector<Attempt>& parts, Bond bond, bool must_overlap)
      : parts_(&parts), bond_(bond), must_overlap_(must_overlap) {
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i].is_ambiguous = false;
      for (const Rank rank : parts[i].ranks) holders_[rank].push_back(i);
    }
  }

  void run() {
    std::vector<Attempt>& parts = *parts_;
    for (std::size_t i = 0; i < parts.size(); ++i) {
      check_interruption();
      Attempt& part = parts[i];
      if (!can_bond(part)) continue;
      std::vector<std::size_t>& kept = kept_[bond_ == Bond::kLaunch ? part.launch : 0];
      const auto earlier = std::views::reverse(kept);
      const auto found =
          std::ranges::find_if(earlier, [&](std::size_t other) { return fit(parts[other], part); });
      if (found == earlier.end()) {
        kept.push_back(i);
      } else if (Attempt& whole = parts[*found]; is_contested(whole, part)) {
        whole.is_ambiguous = part.is_ambiguous = true;
        kept.push_back(i);
      } else {
        for (const Rank rank : part.ranks) holders_[rank].push_back(*found);
        absorb(whole, std::exchange(part, {}));
      }
    }
    std::erase_if(parts, [](const Attempt& part) { return part.members.empty(); });
  }

 private:
  bool can_bond(const Attempt& part) const {
    if (bond_ == Bond::kLaunch) return part.launch != 0;
    return bond_ == Bond::kNone || confirm(part.rendezvous, part.rendezvous);
  }

  bool fit(const Attempt& a, const Attempt& b) const {
    const bool is_same_launch = a.run == b.run && a.launch != 0 && a.launch == b.launch;
    if ((bond_ == Bond::kLaunch && !is_same_launch) ||
        (bond_ == Bond::kRendezvous && !confirm(a.rendezvous, b.rendezvous))) {
      return false;
    }
    const Nanos gap = -overlap(a.life, b.life);
    const bool is_near = must_overlap_ ? gap <= 0 : a.run == b.run || gap <= kLongestClockSkew;
    // A node that is restarted for another's failure does not count that.
    const bool may_count_otherwise = must_overlap_ && !is_same_launch;
    return is_near && may_be_one_run(a, b) && !contradict(a.rendezvous, b.rendezvous) &&
           (may_count_otherwise || !differ(a.rendezvous.attempt, b.rendezvous.attempt)) &&
           (!a.world_size || !b.world_size || a.world_size == b.world_size) && !share_a_rank(a, b);
  }

  /// Whether another could take the place of `part` beside `partner` just as well.
  bool has_rival(const Attempt& part, const Attempt& partner) const {
    const auto distance = [&](const Attempt& one) {
      return std::abs(one.life.start - partner.life.start);
    };
    const auto is_rival = [&](std::size_t index) {
      const Attempt& other = (*parts_)[index];
      return &other != &part && !other.members.empty() && run_side_by_side(other, part) &&
             distance(other) - distance(part) <= kLongestClockSkew && fit(other, partner);
    };
    // The first and last rank stand for all, or a large job would take quadratic time.
    return std::ranges::any_of(holders_.at(*part.ranks.begin()), is_rival) ||
           std::ranges::any_of(holders_.at(*part.ranks.rbegin()), is_rival);
  }

  bool is_contested(const Attempt& a, const Attempt& b) const {
    return has_rival(a, b) || has_rival(b, a);
  }

  static void absorb(Attempt& whole, Attempt part) {
    whole.members.insert(whole.members.end(), part.members.begin(), part.members.end());
    whole.life = hull(whole.life, part.life);
    whole.ranks.merge(part.ranks);
    if (!whole.world_size) whole.world_size = part.world_size;
    if (whole.launch != part.launch) whole.launch = 0;
    complete(whole.rendezvous, part.rendezvous);
    whole.has_steps |= part.has_steps;
  }

  std::vector<Attempt>* parts_;
  Bond bond_;
  bool must_overlap_;
  /// The parts that others may join. Where only a launch binds, they are kept by that, or a large
  /// job would take quadratic time.
  std::map<std::uint64_t, std::vector<std::size_t>> kept_;
  /// The parts that have each rank.
  std::map<Rank, std::vector<std::size_t>> holders_;
};

/// A process without a rank, beside a job with ranks, is its launcher or its helper.
bool stands_by(const Attempt& unranked, const Attempt& job,
               std::span<const RecordedProcess> processes) {
  const bool is_meanwhile = overlap(unranked.life, job.life) >= 0;
  if (!may_be_one_run(unranked, job) || (unranked.has_steps && !is_meanwhile)) return false;
  const auto is_of_same_launch = [&](std::size_t member) {
    return processes[member].launch == unranked.launch && processes[member].run == unranked.run;
  };
  return (is_meanwhile && !unranked.has_steps) ||
         std::ranges::any_of(job.members, is_of_same_launch);
}

/// A rank that stands still before its first step looks like a late helper of the attempt before,
/// until its peers show that another has begun.
void hand_over_late_processes(Attempt& earlier, Attempt& later,
                              std::span<const RecordedProcess> processes) {
  std::set<Rank> moved;
  std::erase_if(earlier.members, [&](std::size_t member) {
    const RecordedProcess& process = processes[member];
    const bool belongs_later =
        !process.has_steps && process.rank && !later.ranks.contains(*process.rank) &&
        process.life.start > earlier.life.end && overlap(process.life, later.life) >= 0 &&
        process.world_size == later.world_size && !contradict(process.rendezvous, later.rendezvous);
    if (belongs_later) {
      later.members.push_back(member);
      moved.insert(*process.rank);
    }
    return belongs_later;
  });
  later.ranks.merge(moved);
}

}  // namespace

std::vector<Attempt> find_attempts(std::span<const RecordedProcess> processes) {
  std::vector<Attempt> attempts;
  std::vector<Attempt> unranked;
  for (Attempt& one : find_attempts_of_ranks(processes)) {
    (one.ranks.empty() ? unranked : attempts).push_back(std::move(one));
  }
  for (const bool must_overlap : {true, false}) {
    for (const Bond bond : {Bond::kLaunch, Bond::kRendezvous, Bond::kNone}) {
      Joiner(attempts, bond, must_overlap).run();
    }
  }

  for (std::size_t i = 1; i < attempts.size(); ++i) {
    if (may_be_one_run(attempts[i - 1], attempts[i])) {
      hand_over_late_processes(attempts[i - 1], attempts[i], processes);
    }
  }

  std::vector<Attempt> alone;
  for (Attempt& one : unranked) {
    const auto latest_first = std::views::reverse(attempts);
    const auto job = std::ranges::find_if(
        latest_first, [&](const Attempt& other) { return stands_by(one, other, processes); });
    if (job != latest_first.end()) {
      job->members.insert(job->members.end(), one.members.begin(), one.members.end());
    } else {
      alone.push_back(std::move(one));
    }
  }
  std::ranges::move(alone, std::back_inserter(attempts));
  sort_by_start(attempts);
  return attempts;
}

}  // namespace stepwatch::recording
