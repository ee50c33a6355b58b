#include "analysis/findings/drafts.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "analysis/comm/lockstep.h"
#include "analysis/findings/rhythm.h"
#include "base/text.h"

namespace stepwatch {
namespace {

/// A mended rank keeps the noise that a healthy one has, so an ordinary round loses the usual
/// excess.
std::map<std::size_t, double> amounts_at(const Excess& work, std::span<const RankStep> spots) {
  const double usual = trimmed_mean(work.at(spots));
  std::map<std::size_t, double> amounts;
  for (const RankStep spot : spots) {
    const double excess = work.at(spot.peer, spot.step);
    if (!std::isnan(excess))
      amounts[spot.step] =
          std::max(0.0, std::abs(excess - usual) < 2 * work.noise() ? usual : excess);
  }
  return amounts;
}

/// Each pause is in a place of its own.
std::vector<Relief> relieve_pauses(const Evidence& evidence, std::span<const RankStep> spots) {
  std::vector<Relief> reliefs;
  for (const RankStep spot : spots) {
    const double excess = evidence.work().at(spot.peer, spot.step);
    if (excess > 0)
      reliefs.push_back(locate_excess(evidence.scene(), evidence.lanes()[spot.peer],
                                      {{spot.step, excess}}, evidence.references(spot.peer)));
  }
  return reliefs;
}

/// Tokens that leave one expert go to the others of its group.
void share_out(const Scene& scene, Draft& draft, std::size_t own, const Lanes& lanes) {
  const Job& job = scene.timeline.job();
  const Outcomes& outcomes = job.outcomes_of(scene.timeline.rank(own));
  const auto exchange = std::ranges::find_if(outcomes, [&](const Outcome& one) {
    return one.is_matched() && job.matching.matches[one.match].operation == Operation::kAllToAll;
  });
  if (exchange == outcomes.end()) return;
  const std::vector<Rank>& members =
      job.matching.groups[job.matching.matches[(*exchange).match].group].ranks;
  draft.reliefs.clear();
  std::ranges::copy_if(lanes, std::back_inserter(draft.sharing.emplace_back()),
                       [&](std::size_t lane) {
                         return std::ranges::binary_search(members, scene.timeline.rank(lane).rank);
                       });
}

bool is_in_ring_attention(const Scene& scene, std::size_t lane, const Finding& finding) {
  if (!finding.culprit ||
      !contains_any(ascii_lowercase(finding.culprit->range.name), {"attn", "attention"}))
    return false;
  const Job& job = scene.timeline.job();
  const auto rank = static_cast<std::uint32_t>(job.index_of(scene.timeline.rank(lane)));
  return is_in_ring(job.communication(), job.matching, rank);
}

}  // namespace

void Draft::take(Draft other) {
  lead.first_round = lead.findings.empty() ? other.lead.first_round
                                           : std::min(lead.first_round, other.lead.first_round);
  lead.may_be_waiting |= other.lead.may_be_waiting;
  lead.doubt = std::max(lead.doubt, other.lead.doubt);
  size = std::max(size, other.size);
  std::ranges::move(other.lead.findings, std::back_inserter(lead.findings));
  std::ranges::move(other.stalls, std::back_inserter(stalls));
  std::ranges::move(other.sharing, std::back_inserter(sharing));
  std::ranges::move(other.reliefs, std::back_inserter(reliefs));
}

Draft draft_slow_rank(const Evidence& evidence, const Suspect& suspect, Finding finding) {
  const Scene& scene = evidence.scene();
  const std::size_t lane = evidence.lanes()[suspect.peer];
  const std::vector<std::size_t> rounds = rounds_of(suspect.spots);
  const Lanes references = evidence.references(suspect.peer);
  finding.arrivals = evidence.count_arrivals(suspect.spots);
  Draft draft{.size = mean(evidence.work().at(suspect.spots))};
  if (!suspect.is_always_slow) {
    const bool has_turned = last_until_now(scene, rounds);
    const auto lasting = has_turned && rounds.front() > 0 ? Finding::Pattern::kSinceFirstStep
                                                          : Finding::Pattern::kAlways;
    finding.pattern = has_turned ? lasting : Finding::Pattern::kSomeSteps;
    draft.lead.first_round = has_turned ? rounds.front() : 0;
  }
  // From a lane's total over the capture, its excess in a round in which it is slow.
  const auto excess_of = [&](auto total) {
    std::vector<double> others;
    for (const std::size_t other : references) others.push_back(total(other));
    return (total(lane) - trimmed_mean(std::move(others))) / static_cast<double>(rounds.size());
  };
  const double idle = excess_of([&](std::size_t one) {
    return scene.mean_gap[one] * static_cast<double>(scene.timeline.rounds());
  });
  const double held = excess_of(
      [&](std::size_t one) { return static_cast<double>(scene.timeline.rank(one).by_step.held); });
  if (std::min(idle, held) > draft.size / 2) draft.lead.doubt = Blindness::kIdle;
  if (may_be_unlucky(finding)) draft.lead.doubt = Blindness::kCrowded;
  if (suspect.is_always_slow && is_in_ring_attention(scene, lane, finding))
    draft.lead.doubt = Blindness::kCausalMask;
  draft.reliefs = {
      locate_excess(scene, lane, amounts_at(evidence.work(), suspect.spots), references)};
  // A host that takes longer from each launch to the next is not waiting.
  double launching = 0;
  for (const Slot& slot : draft.reliefs.front().excess) launching += slot.launching;
  const bool is_unplaced = finding.cause == Cause::kHostCode && !finding.culprit;
  draft.lead.may_be_waiting = (idle > draft.size / 2 || is_unplaced) && launching < draft.size / 3;
  const std::optional<double> tokens = evidence.token_ratio(suspect.peer);
  finding.is_ambiguous = !tokens && finding.cause != Cause::kInput &&
                         finding.cause != Cause::kHostCode && finding.cause != Cause::kCpuStarved;
  const double extra_work = draft.size / std::max(1.0, static_cast<double>(finding.usual));
  if (finding.cause == Cause::kMoreWork) {
    finding.kind = Finding::Kind::kImbalance;
    draft.reliefs.clear();
    draft.sharing = {evidence.lanes()};
  } else if (is_overloaded(tokens.value_or(0), extra_work) && finding.cause != Cause::kCpuStarved) {
    finding.vitals = {};
    finding.kind = Finding::Kind::kImbalance;
    finding.cause = Cause::kMoreWork;
    share_out(scene, draft, lane, evidence.lanes());
  }
  draft.lead.findings = {std::move(finding)};
  return draft;
}

Draft draft_chore(const Evidence& evidence, std::span<const RankStep> spots, Finding finding) {
  finding.cause.reset();
  const double size = static_cast<double>(finding.time - finding.usual) *
                      static_cast<double>(spots.size()) /
                      static_cast<double>(evidence.work().steps());
  return {{{std::move(finding)}}, relieve_pauses(evidence, spots), size};
}

Draft draft_stalls(Evidence& evidence, std::span<const RankStep> spots) {
  if (spots.empty()) return {};
  const Timeline& timeline = evidence.scene().timeline;
  Draft draft{{{evidence.describe(Finding::Kind::kStall, spots)}}, relieve_pauses(evidence, spots)};
  for (const Relief& relief : draft.reliefs) {
    const auto [round, excess] = *relief.amounts.begin();
    if (const auto step = timeline.steps()[round])
      draft.stalls.push_back({timeline.rank(relief.lane).rank, *step, to_nanos(excess)});
  }
  return draft;
}

Draft sum_up(const Scene& scene, Draft draft) {
  std::set<std::size_t> lanes;
  std::set<std::size_t> rounds;
  for (const Relief& relief : draft.reliefs) {
    lanes.insert(relief.lane);
    for (const auto& [round, amount] : relief.amounts) rounds.insert(round);
  }
  Finding all = std::ranges::max(draft.lead.findings, {},
                                 [](const Finding& one) { return one.time - one.usual; });
  Finding subject = scene.about(all.kind, Lanes(lanes.begin(), lanes.end()));
  all.ranks = std::move(subject.ranks);
  all.stage = subject.stage;
  all.host = std::move(subject.host);
  all.pattern = Finding::Pattern::kSomeSteps;
  all.steps = scene.steps_of(std::vector(rounds.begin(), rounds.end()));
  all.high_rounds = rounds.size();
  draft.lead.findings = {std::move(all)};
  return draft;
}

Lead make_lead(const Scene& scene, Draft draft) {
  std::vector<Mend> mends = {relieve(std::move(draft.reliefs))};
  for (Lanes& lanes : draft.sharing) mends.push_back(even_out(scene, std::move(lanes)));
  draft.lead.mend = one_after_another(std::move(mends));
  return std::move(draft.lead);
}

std::vector<std::size_t> rounds_of(std::span<const RankStep> spots) {
  std::vector<std::size_t> rounds;
  for (const RankStep spot : spots) rounds.push_back(spot.step);
  return rounds;
}

}  // namespace stepwatch
