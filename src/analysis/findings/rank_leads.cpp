#include "analysis/findings/rank_leads.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <utility>

#include "analysis/findings/drafts.h"
#include "analysis/findings/rhythm.h"
#include "analysis/findings/spikes.h"
#include "analysis/findings/unevenness.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

/// The rest are mended together, so that the replays do not grow with the ranks.
constexpr std::size_t kMostLeads = 8;
constexpr std::size_t kFewPauses = 4;

std::vector<std::size_t> first_of_each_run(std::span<const std::size_t> rounds) {
  std::vector<std::size_t> firsts;
  for (std::size_t i = 0; i < rounds.size(); ++i) {
    if (i == 0 || rounds[i] != rounds[i - 1] + 1) firsts.push_back(rounds[i]);
  }
  return firsts;
}

std::vector<RankStep> peaks_among(const Excess& work, std::vector<RankStep> spots) {
  const std::vector<double> excesses = work.at(spots);
  const double usual = median(excesses);
  const double highest = std::ranges::max(excesses);
  std::erase_if(spots, [&](RankStep spot) {
    return !(work.at(spot.peer, spot.step) > std::max(2 * usual, (usual + highest) / 2));
  });
  return spots;
}

class LeadFinder {
 public:
  LeadFinder(const Scene& scene, std::size_t job_ranks) : scene_(&scene), job_ranks_(job_ranks) {}

  RankLeads run() && {
    Lanes alone;
    for (const Lanes& lanes : scene_->groups) {
      if (lanes.size() > 1) screen(lanes);
      if (lanes.size() == 1) alone.push_back(lanes.front());
    }
    if (alone.size() > 1) screen_against_own_past(alone);
    settle_doubts();
    join_slow_hosts();
    for (auto& [rounds, draft] : chores_) {
      drafts_.push_back(sum_up(*scene_, std::move(draft)));
      drafts_.back().lead.findings.front().steps = scene_->steps_of(rounds);
    }
    sort_rows(drafts_, std::greater{}, &Draft::size);
    for (; drafts_.size() > kMostLeads + 1; drafts_.pop_back())
      drafts_[kMostLeads].take(std::move(drafts_.back()));
    for (Draft& draft : drafts_) {
      found_.reliefs.insert(found_.reliefs.end(), draft.reliefs.begin(), draft.reliefs.end());
      found_.leads.push_back(make_lead(*scene_, std::move(draft)));
    }
    found_.each_stall = stalls_.stalls;
    if (!stalls_.reliefs.empty())
      found_.stalls = make_lead(*scene_, sum_up(*scene_, std::move(stalls_)));
    return std::move(found_);
  }

 private:
  void screen(const Lanes& lanes) {
    const PeerGroup group = scene_->compare(lanes);
    Suspects suspects = find_suspects(group, job_ranks_);
    std::vector<Rank> fast_ranks =
        suspects.slow.empty() ? find_fast_ranks(group, job_ranks_) : std::vector<Rank>();
    if (std::vector<Suspect> host = find_slow_host(group, fast_ranks); !host.empty()) {
      suspects = {std::move(host)};
      fast_ranks.clear();
    }
    std::vector<bool> is_suspect(lanes.size());
    for (const Suspect& suspect : suspects.slow) is_suspect[suspect.peer] = true;
    Evidence evidence(*scene_, lanes, group, is_suspect);
    std::vector<RankStep> stalls;
    for (Suspect& suspect : suspects.slow) sort_out(evidence, std::move(suspect), true, stalls);
    std::map<std::size_t, Suspect> struck;
    for (const RankStep spot : suspects.stalls)
      struck.try_emplace(spot.peer, Suspect{spot.peer, false}).first->second.spots.push_back(spot);
    for (auto& [peer, suspect] : struck) sort_out(evidence, std::move(suspect), false, stalls);
    stalls_.take(draft_stalls(evidence, stalls));
    note_unevenness(evidence, is_suspect, fast_ranks, found_.imbalance);
  }

  /// A rank without a replica can still pause. Its usual work is taken off, and so is what all such
  /// ranks do more in a step.
  void screen_against_own_past(const Lanes& lanes) {
    PeerTimes centred;
    for (const std::size_t lane : lanes) {
      std::vector<double> known = centred.emplace_back(scene_->work[lane]);
      std::erase_if(known, [](double time) { return std::isnan(time); });
      const double usual = known.empty() ? 0 : median(std::move(known));
      for (double& time : centred.back()) time -= usual;
    }
    const Spikes spikes = find_spikes(Excess(centred), 2 * kLeastShare * scene_->step_length,
                                      std::vector<bool>(lanes.size()));
    std::map<std::size_t, std::vector<std::size_t>> rounds_by_peer;
    const auto add = [&](RankStep spot) {
      if (centred[spot.peer][spot.step] > kLeastShare * scene_->step_length)
        rounds_by_peer[spot.peer].push_back(spot.step);
    };
    std::ranges::for_each(spikes.scattered, add);
    for (const std::vector<RankStep>& spots : spikes.habitual) std::ranges::for_each(spots, add);
    for (const auto& [peer, rounds] : rounds_by_peer) {
      // A change that lasts is no pause, and the trend will show it.
      if (!last_until_now(*scene_, rounds)) add_own_pauses(lanes[peer], rounds);
    }
  }

  void add_own_pauses(std::size_t lane, std::span<const std::size_t> rounds) {
    const Timeline& timeline = scene_->timeline;
    std::vector<std::size_t> ordinary = scene_->all_rounds();
    std::erase_if(ordinary, [&](std::size_t round) {
      return std::ranges::binary_search(rounds, round) || std::isnan(scene_->work[lane][round]);
    });
    if (ordinary.empty()) return;
    sort_rows(ordinary, {}, [&](std::size_t round) { return scene_->work[lane][round]; });
    const std::size_t usual = ordinary[ordinary.size() / 2];
    const std::vector usual_steps(timeline.rounds(), timeline.steps()[usual]);
    const PeerGroup group(
        timeline.job(),
        {{&timeline.rank(lane), timeline.steps()}, {&timeline.rank(lane), usual_steps}},
        {scene_->work[lane], std::vector(timeline.rounds(), scene_->work[lane][usual])},
        scene_->step_length);
    Evidence evidence(*scene_, {lane, lane}, group, {true, false});
    std::vector<RankStep> spots;
    for (const std::size_t round : rounds) spots.push_back({0, round});
    if (take_as_chore(evidence, spots, rounds)) return;
    Draft pauses = draft_stalls(evidence, spots);
    pauses.lead.findings.front().is_ambiguous = true;
    stalls_.take(std::move(pauses));
  }

  /// Decides whether the peer is slow, does periodic work, or was struck by `stalls`. `is_habit`
  /// says whether its work alone points at it.
  void sort_out(Evidence& evidence, Suspect suspect, bool is_habit, std::vector<RankStep>& stalls) {
    Finding finding = evidence.describe(Finding::Kind::kSlowRank, suspect.spots);
    const auto on_host = evidence.trace_on_host(suspect.peer, finding);
    const std::vector<std::size_t> rounds = on_host ? on_host->rounds : rounds_of(suspect.spots);
    const bool is_lasting = rounds.size() > 3 && last_until_now(*scene_, rounds);
    if (on_host && is_lasting && !suspect.is_always_slow) {
      suspect = {suspect.peer, 10 * rounds.front() < scene_->timeline.rounds()};
      for (std::size_t round = rounds.front(); round < scene_->timeline.rounds(); ++round) {
        if (!std::isnan(evidence.work().at(suspect.peer, round)))
          suspect.spots.push_back({suspect.peer, round});
      }
      finding.steps = scene_->steps_of(rounds);
      finding.high_rounds = rounds.size();
      return drafts_.push_back(draft_slow_rank(evidence, suspect, std::move(finding)));
    }
    // Where the hosts set the pace, one that has paused stays behind until all wait for their
    // devices.
    if (suspect.is_always_slow && finding.cause == Cause::kHostCode && !finding.culprit) {
      const std::vector<RankStep> peaks = peaks_among(evidence.work(), suspect.spots);
      if (peaks.size() > 1 && take_as_chore(evidence, peaks, rounds_of(peaks))) return;
    }
    // A device that is behind passes a part of the delay on to the next step.
    const std::vector<std::size_t> onsets = first_of_each_run(rounds);
    const bool is_device_slow = suspect.is_always_slow && finding.cause == Cause::kDevice;
    if (!is_lasting && !is_device_slow &&
        (take_as_chore(evidence, suspect.spots, rounds) ||
         (onsets.size() > 1 && onsets.size() < rounds.size() &&
          2 * onsets.size() >= rounds.size() && take_as_chore(evidence, suspect.spots, onsets))))
      return;
    const bool strikes_others =
        on_host && !suspect.is_always_slow && 2 * on_host->elsewhere >= rounds.size();
    if (!is_habit || strikes_others) {
      stalls.insert(stalls.end(), suspect.spots.begin(), suspect.spots.end());
    } else if (suspect.is_always_slow || is_lasting || rounds.size() > kFewPauses) {
      drafts_.push_back(draft_slow_rank(evidence, suspect, std::move(finding)));
    } else {
      doubtful_.emplace_back(draft_slow_rank(evidence, suspect, std::move(finding)),
                             draft_stalls(evidence, suspect.spots));
    }
  }

  /// A few pauses are a rank's own only if the ranks of the other stages have none like them.
  void settle_doubts() {
    const std::vector<Stall> elsewhere = stalls_.stalls;
    for (auto& [as_slow_rank, as_stalls] : doubtful_) {
      const Finding& own = as_stalls.lead.findings.front();
      const std::size_t alike = std::ranges::count_if(
          elsewhere, [&](const Stall& one) { return one.excess > (own.time - own.usual) / 3; });
      if (2 * alike >= as_stalls.reliefs.size()) {
        stalls_.take(std::move(as_stalls));
      } else {
        drafts_.push_back(std::move(as_slow_rank));
      }
    }
  }

  /// `spots` are of one peer, which is late in them for what it does in `rounds`.
  bool take_as_chore(Evidence& evidence, std::span<const RankStep> spots,
                     std::span<const std::size_t> rounds) {
    Finding finding = evidence.describe(Finding::Kind::kPeriodic, spots);
    if (!are_planned(*scene_, evidence.lanes()[spots.front().peer], rounds, finding)) return false;
    chores_[{rounds.begin(), rounds.end()}].take(draft_chore(evidence, spots, std::move(finding)));
    return true;
  }

  void join_slow_hosts() {
    if (drafts_.size() < 2) return;
    std::map<std::string, std::size_t> ranks;
    std::map<std::string, std::size_t> slow;
    for (const JobRank& rank : scene_->timeline.job().ranks) ++ranks[rank.origin.host];
    for (const Draft& draft : drafts_) {
      if (const Finding& one = draft.lead.findings.front(); one.kind == Finding::Kind::kSlowRank)
        ++slow[one.host];
    }
    std::map<std::string, Draft> hosts;
    for (Draft& draft : std::exchange(drafts_, {})) {
      Finding& one = draft.lead.findings.front();
      const std::size_t count = one.kind == Finding::Kind::kSlowRank ? slow[one.host] : 0;
      one.is_host_slow =
          !one.host.empty() && ranks.size() > 1 && count > 1 && 2 * count >= ranks[one.host];
      Draft& target = one.is_host_slow ? hosts[one.host] : drafts_.emplace_back();
      target.take(std::move(draft));
    }
    for (auto& [host, draft] : hosts) drafts_.push_back(std::move(draft));
  }

  const Scene* scene_;
  std::size_t job_ranks_;
  RankLeads found_;
  std::vector<Draft> drafts_;
  /// By their rounds.
  std::map<std::vector<std::size_t>, Draft> chores_;
  Draft stalls_;
  /// The same pauses as a slow rank's, and as stalls.
  std::vector<std::pair<Draft, Draft>> doubtful_;
};

}  // namespace

RankLeads find_rank_leads(const Scene& scene, std::size_t job_ranks) {
  return LeadFinder(scene, job_ranks).run();
}

std::optional<Finding> guess_slow_rank(const Scene& scene, bool must_stand_out) {
  std::optional<Finding> likeliest;
  const double least = kLeastShare * scene.step_length;
  for (const Lanes& lanes : scene.groups) {
    if (lanes.size() < 2) continue;
    const PeerGroup group = scene.compare(lanes);
    const Excess work(group.work());
    std::size_t highest = 0;
    for (std::size_t peer = 1; peer < group.size(); ++peer) {
      if (work.typical(peer) > work.typical(highest)) highest = peer;
    }
    const double excess = work.typical(highest);
    if (excess < least ||
        (must_stand_out && !work.is_always_high(highest, least, scene.timeline.lanes())))
      continue;
    if (likeliest && likeliest->gain.per_step >= to_nanos(excess)) continue;
    std::vector<bool> is_suspect(lanes.size());
    is_suspect[highest] = true;
    likeliest = Evidence(scene, lanes, group, is_suspect)
                    .describe(Finding::Kind::kSlowRank, group.spots_of(highest));
    if (!must_stand_out &&
        scene.may_be_a_wait(likeliest->culprit, group, group.spots_of(highest).front()))
      likeliest->culprit.reset();
    likeliest->gain = {to_nanos(excess), excess / scene.step_length};
  }
  return likeliest;
}

}  // namespace stepwatch
