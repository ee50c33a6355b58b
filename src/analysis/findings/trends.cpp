#include "analysis/findings/trends.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "analysis/findings/culprit.h"
#include "analysis/findings/levels.h"
#include "analysis/findings/rhythm.h"

namespace stepwatch {
namespace {

/// The range of a lane that grew from `before` to `after`.
std::optional<Culprit> find_growth(const Scene& scene, std::size_t lane,
                                   std::span<const std::size_t> before,
                                   std::span<const std::size_t> after) {
  std::vector<std::vector<std::optional<StepId>>> steps(2);
  PeerTimes work(2);
  for (std::size_t i = 0; i < after.size(); ++i) {
    for (const std::size_t side : {0, 1}) {
      const std::size_t round = side == 0 ? after[i] : before[i % before.size()];
      steps[side].push_back(scene.timeline.steps()[round]);
      work[side].push_back(scene.work[lane][round]);
    }
  }
  const JobRank* rank = &scene.timeline.rank(lane);
  const PeerGroup group(scene.timeline.job(), {{rank, steps[0]}, {rank, steps[1]}}, std::move(work),
                        scene.step_length);
  return RangeExcesses(group, {true, false}).find_culprit(group.spots_of(0));
}

Finding describe_rise(const Scene& scene, Finding finding, std::span<const double> lengths,
                      std::span<const std::size_t> usual, std::span<const std::size_t> raised) {
  finding.steps = scene.steps_of(raised);
  finding.time = to_nanos(mean(values_at(lengths, raised)));
  finding.usual = to_nanos(mean(values_at(lengths, usual)));
  finding.high_rounds = raised.size();
  finding.rounds = raised.size() + usual.size();
  std::vector<double> growths;
  for (const std::vector<double>& work : scene.work)
    growths.push_back(trimmed_mean(values_at(work, raised)) - trimmed_mean(values_at(work, usual)));
  const auto most = std::ranges::max_element(growths);
  const auto rise = static_cast<double>(finding.time - finding.usual);
  finding.is_in_transfers = *most < rise / 20;
  if (*most < rise / 3) return finding;
  finding.culprit = find_growth(scene, most - growths.begin(), usual, raised);
  for (const std::size_t lane : scene.all_lanes()) {
    if (growths[lane] > *most / 4) finding.grown_ranks.push_back(scene.timeline.rank(lane).rank);
  }
  if (2 * finding.grown_ranks.size() > growths.size()) finding.grown_ranks.clear();
  return finding;
}

/// The own host time of each of the first rank's ranges that matter, by round.
std::map<std::uint32_t, std::vector<double>> list_host_times(const Scene& scene) {
  const auto steps = scene.timeline.steps();
  std::map<std::uint32_t, std::vector<double>> times;
  for (const bool is_second_pass : {false, true}) {
    for (const RangeCell& cell : scene.timeline.rank(0).by_step.cells) {
      const auto self = static_cast<double>(cell.row.times.self.value_or(0));
      if (!is_second_pass && self > scene.step_length / 4)
        times.try_emplace(cell.row.range, steps.size());
      const auto series = is_second_pass ? times.find(cell.row.range) : times.end();
      if (series == times.end()) continue;
      const auto step = std::ranges::lower_bound(steps, cell.row.step);
      if (step != steps.end() && *step == cell.row.step)
        series->second[step - steps.begin()] = self;
    }
  }
  return times;
}

/// From which round on the job is slower, and the range on the host that shows it, if only that
/// does.
struct Onset {
  std::size_t round = 0;
  std::optional<Culprit> culprit;
};

/// A host that runs ahead shows its delay only in the steps after it has waited for its device. So
/// the rise is also looked for in its ranges.
std::optional<Onset> find_onset(const Scene& scene, std::span<const double> lengths,
                                const Rounds& rounds) {
  if (const auto split = find_rise(lengths, rounds)) return Onset{rounds[*split]};
  const JobRank& rank = scene.timeline.rank(0);
  if (rank.by_step.steps.front().devices == 0) return std::nullopt;
  for (const auto& [range, times] : list_host_times(scene)) {
    const auto split = find_rise(times, rounds);
    if (!split) continue;
    const double usual = trimmed_mean(values_at(times, std::span(rounds).first(*split)));
    const double growth = trimmed_mean(values_at(times, std::span(rounds).subspan(*split))) - usual;
    if (growth > scene.step_length / 4)
      return Onset{rounds[*split], Culprit{scene.timeline.job().name_table.ranges[range], false,
                                           to_nanos(growth), to_nanos(usual)}};
  }
  return std::nullopt;
}

/// The last rounds, where they are plainly longer though too few for a test of the trend.
std::optional<Onset> find_late_onset(const Rounds& rounds, const Rounds& raised) {
  const auto count =
      std::mismatch(raised.rbegin(), raised.rend(), rounds.rbegin()).first - raised.rbegin();
  return count > 2 ? std::optional(Onset{*(raised.end() - count)}) : std::nullopt;
}

std::optional<Finding> slowdown_from(const Scene& scene, const Onset& onset,
                                     std::span<const double> lengths, std::span<const double> real,
                                     const Rounds& rounds) {
  const auto split = std::ranges::lower_bound(rounds, onset.round);
  const std::span before(rounds.begin(), split);
  const std::span after(split, rounds.end());
  if (before.empty() || after.empty()) return std::nullopt;
  Finding finding = describe_rise(scene, {Finding::Kind::kSlowdown}, lengths, before, after);
  finding.pattern = Finding::Pattern::kSinceFirstStep;
  if (onset.culprit) finding.culprit = onset.culprit;
  finding.gain = {finding.time - finding.usual,
                  static_cast<double>(finding.time - finding.usual) / mean(values_at(real, after))};
  return finding.gain.share >= kLeastRise ? std::optional(finding) : std::nullopt;
}

/// Of the rounds before the onset and of those since, each against their own level. What recurs
/// from the onset on is a part of the slowdown.
Rounds find_pauses(std::span<const double> lengths, const Rounds& rounds, const Onset& onset) {
  const auto split = std::ranges::lower_bound(rounds, onset.round);
  Rounds pauses = find_raised(lengths, {rounds.begin(), split});
  const Rounds later = onset.culprit ? Rounds() : find_raised(lengths, {split, rounds.end()});
  if (later.size() == 1 && later.front() != onset.round) pauses.push_back(later.front());
  return pauses;
}

/// A chore if the program means all ranks to do more in the `raised` rounds, and else a stall.
Finding describe_raised(const Scene& scene, std::span<const double> lengths,
                        std::span<const double> real, const Rounds& rounds, const Rounds& raised) {
  const Rounds usual = without(rounds, raised);
  Finding finding = describe_rise(scene, {Finding::Kind::kStall}, lengths, usual, raised);
  const double gain = mean(values_at(lengths, rounds)) - mean(values_at(lengths, usual));
  finding.pattern = Finding::Pattern::kSomeSteps;
  finding.gain = {to_nanos(gain), gain / mean(values_at(real, rounds))};
  // Rank 0 would be given the benefit of the doubt.
  if (!finding.is_in_transfers && are_planned(scene, scene.timeline.lanes() - 1, raised, finding)) {
    const Finding subject = scene.about(Finding::Kind::kPeriodic, scene.all_lanes());
    finding.kind = subject.kind;
    finding.ranks = subject.ranks;
    finding.host = subject.host;
  }
  return finding;
}

/// Steps differ by less for many harmless reasons, such as a host that has just waited for its
/// device.
bool are_long(const Finding& peaks) { return peaks.time - peaks.usual > peaks.usual / 4; }

}  // namespace

std::vector<Finding> find_trends(const Scene& scene, std::span<const double> lengths,
                                 std::span<const double> real) {
  Rounds rounds = scene.all_rounds();
  std::erase_if(rounds, [&](std::size_t round) { return std::isnan(lengths[round]); });
  if (!scene.timeline.has_steps() || rounds.empty()) return {};
  std::vector<Finding> findings;
  Rounds raised = find_raised(lengths, rounds);
  // The first step alone is a warm-up, also if it is too short to have been left out as one.
  if (raised == Rounds{0} && !scene.timeline.job().has_earlier_steps)
    rounds = without(std::move(rounds), std::exchange(raised, {}));
  if (!raised.empty()) {
    Finding chore = describe_raised(scene, lengths, real, rounds, raised);
    if (chore.kind == Finding::Kind::kPeriodic) {
      rounds = without(std::move(rounds), std::exchange(raised, {}));
      if (chore.gain.share >= kLeastShare) findings.push_back(std::move(chore));
    }
  }
  std::optional<Onset> onset = find_onset(scene, lengths, rounds);
  if (!onset) onset = find_late_onset(rounds, raised);
  if (onset) {
    Rounds pauses = find_pauses(lengths, rounds, *onset);
    if (!pauses.empty() && !are_long(describe_raised(scene, lengths, real, rounds, pauses)))
      pauses.clear();
    if (auto slowdown = slowdown_from(scene, *onset, lengths, real, without(rounds, pauses))) {
      findings.push_back(std::move(*slowdown));
      raised = std::move(pauses);
    }
  }
  if (raised.empty()) return findings;
  Finding stall = describe_raised(scene, lengths, real, rounds, raised);
  if (are_long(stall) && stall.gain.share >= kLeastRise) findings.push_back(std::move(stall));
  return findings;
}

Rounds find_common_peaks(const Scene& scene) {
  std::vector<double> typical(scene.timeline.rounds(), kUnknown);
  Rounds rounds;
  for (const std::size_t round : scene.all_rounds()) {
    std::vector<double> times;
    for (const std::vector<double>& work : scene.work) {
      if (!std::isnan(work[round])) times.push_back(work[round]);
    }
    if (times.empty()) continue;
    const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
    std::ranges::nth_element(times, middle);
    typical[rounds.emplace_back(round)] = *middle;
  }
  Rounds peaks = find_raised(typical, rounds);
  const double usual = trimmed_mean(values_at(typical, without(rounds, peaks)));
  std::erase_if(peaks,
                [&](std::size_t round) { return typical[round] < usual + scene.step_length / 4; });
  return 2 * peaks.size() <= rounds.size() ? peaks : Rounds();
}

}  // namespace stepwatch
