#include "analysis/findings/bounds.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "analysis/findings/outline_words.h"

namespace stepwatch {
namespace {

using Kind = Finding::Kind;

/// Every job spends some time on launching and on transfers, but none needs to wait for input.
constexpr double kLeastInputShare = 0.1;
constexpr double kLeastBoundShare = 0.2;
constexpr double kMostMisfit = 0.1;

double least_share(Kind kind) {
  return kind == Kind::kInputBound ? kLeastInputShare : kLeastBoundShare;
}

bool belongs_to(Kind kind, IdleReason reason) {
  if (reason == IdleReason::kOther || kind == Kind::kCommunicationBound) return false;
  return (reason == IdleReason::kInput) == (kind == Kind::kInputBound);
}

/// What a rank loses in a step.
double loss_of(Kind kind, const JobRank& rank, const StepFigures& step) {
  const auto known = [](std::optional<Nanos> time) {
    return static_cast<double>(time.value_or(0));
  };
  if (kind == Kind::kCommunicationBound) {
    return std::max(0.0, known(step.times.communication) - known(step.times.overlap) -
                             known(step.times.exposed_wait));
  }
  double loss = 0;
  for (const Lull& lull : rank.lulls_in(step))
    loss += belongs_to(kind, lull.reason) ? known(lull.length) : 0;
  return loss;
}

class BoundFinder {
 public:
  BoundFinder(const Job& job, const StepOutline& outline, Scene* scene, const Verdict& others)
      : job_(&job), outline_(&outline), scene_(scene), others_(&others) {
    // What strikes the whole job in some steps is a finding already.
    std::set<StepId> struck;
    for (const Finding& one : others.findings) {
      if (one.kind == Kind::kSlowRank) slow_ranks_.insert(one.rank());
      if (one.ranks.empty() && one.kind != Kind::kImbalance)
        struck.insert(one.steps.begin(), one.steps.end());
    }
    std::ranges::set_difference(outline.steps, struck, std::back_inserter(steps_));
    if (outline.steps.empty()) steps_.emplace_back();
  }

  std::optional<Finding> find(Kind kind) {
    // The verdict then says what is known of the transfers.
    if (kind == Kind::kCommunicationBound &&
        (others_->find(Kind::kSlowLink) != nullptr || !others_->blind_spots.empty()))
      return std::nullopt;
    if (kind == Kind::kHostBound && is_nearly_empty(*outline_)) return std::nullopt;
    const auto [least, most] = measure_losses(kind);
    if (most < least_share(kind) * static_cast<double>(outline_->length)) return std::nullopt;
    const bool are_waits_known = has_all_members();
    std::optional<double> gain;
    if (kind != Kind::kCommunicationBound || are_waits_known) gain = replay_without(kind);
    const Nanos time = std::min(to_nanos(gain.value_or(least)), most_gain(kind));
    if (outline_->share(time) < least_share(kind) || is_overshadowed(kind, outline_->share(time)))
      return std::nullopt;
    return describe(kind, time, are_waits_known);
  }

 private:
  /// The least and the most that a rank loses in its mean step.
  std::pair<double, double> measure_losses(Kind kind) const {
    std::vector<double> of_ranks;
    for (const JobRank& rank : job_->ranks) {
      std::vector<double> losses;
      for (const std::optional<StepId> id : steps_) {
        const StepFigures* step = rank.find_step(id);
        if (step != nullptr &&
            (!step->is_incomplete || (step->devices == 0 && kind == Kind::kInputBound)))
          losses.push_back(loss_of(kind, rank, *step));
      }
      if (!losses.empty()) of_ranks.push_back(mean(losses));
    }
    if (of_ranks.empty()) return {};
    return {std::ranges::min(of_ranks), std::ranges::max(of_ranks)};
  }

  /// The replay knows neither that a rank has several devices, nor of a loader that is hidden, nor
  /// that a collective on the host can begin before the kernels that it waits for.
  Nanos most_gain(Kind kind) const {
    const Nanos floor =
        std::max(outline_->compute.value_or(0), kind == Kind::kInputBound ? 0 : outline_->fetching);
    const bool has_several =
        outline_->compute && outline_->idle_on_all < outline_->all_idle() / 10 * 9;
    return has_several && kind != Kind::kCommunicationBound
               ? std::min(outline_->idle_on_all, outline_->length - floor)
               : outline_->length - floor;
  }

  /// The step that has most of the loss, if it is one of several.
  std::optional<StepId> find_odd_step(Kind kind) const {
    constexpr double kMostOfLoss = 0.75;
    std::vector<double> losses(steps_.size());
    for (const JobRank& rank : job_->ranks) {
      for (std::size_t i = 0; i < steps_.size(); ++i) {
        if (const StepFigures* step = rank.find_step(steps_[i]))
          losses[i] += loss_of(kind, rank, *step);
      }
    }
    const auto worst = std::ranges::max_element(losses);
    const bool is_odd = losses.size() > 1 &&
                        *worst > kMostOfLoss * mean(losses) * static_cast<double>(losses.size());
    return is_odd ? steps_[worst - losses.begin()] : std::nullopt;
  }

  /// Otherwise a wait for another rank passes for a transfer.
  bool has_all_members() const {
    if (job_->ranks.size() < 2 || !others_->blind_spots.empty()) return false;
    double doubtful = 0;
    double all = 0;
    for (const JobRank& rank : job_->ranks) {
      const Outcomes& outcomes = job_->outcomes_of(rank);
      for (std::size_t i = 0; i < outcomes.size(); ++i) {
        const auto time = static_cast<double>(rank.by_step.collectives[i].time.length());
        const bool is_known =
            outcomes[i].is_matched() && !job_->matching.matches[outcomes[i].match].lacks_members;
        all += time;
        doubtful += is_known ? 0 : time;
      }
    }
    return all > 0 && doubtful <= kMostMisfit * all;
  }

  /// A fault disturbs the hosts and the transfers of all ranks, so it is the first thing to mend.
  /// And a rank that waits for an absent one would only wait longer.
  bool is_overshadowed(Kind kind, double share) const {
    if (others_->most_awaited && others_->most_awaited->share_of_time > share) return true;
    return kind != Kind::kInputBound && std::ranges::any_of(others_->findings, [&](auto& one) {
             return share < 2 * one.gain.share;
           });
  }

  std::optional<double> replay_without(Kind kind) const {
    if (scene_ == nullptr || !scene_->timeline.has_steps() || scene_->timeline.is_of_sums())
      return std::nullopt;
    Timeline& timeline = scene_->timeline;
    std::vector<std::size_t> rounds;
    for (const std::size_t round : scene_->all_rounds()) {
      if (std::ranges::binary_search(steps_, timeline.steps()[round])) rounds.push_back(round);
    }
    const Mend mend = [&](const StepGraph& graph, std::span<double> factors) {
      if (kind != Kind::kCommunicationBound) return remove_lulls(kind, graph, factors);
      for (std::size_t meeting = 0; meeting < graph.meetings().size(); ++meeting)
        factors[graph.transfer_label(meeting)] = 0;
    };
    timeline.keep_unknown_waits(true);
    const Replayed replayed = replay(timeline, rounds, std::vector<WhatIf>{{}, {&mend}});
    timeline.keep_unknown_waits(false);
    std::erase_if(rounds, [&](std::size_t round) { return std::isnan(replayed.real[round]); });
    const auto mean_of = [&](std::span<const double> lengths) {
      std::vector<double> values;
      for (const std::size_t round : rounds) values.push_back(lengths[round]);
      return mean(values);
    };
    const double unchanged = mean_of(replayed.lengths[0]);
    if (!(std::abs(unchanged / mean_of(replayed.real) - 1) <= kMostMisfit)) return std::nullopt;
    return unchanged - mean_of(replayed.lengths[1]);
  }

  void remove_lulls(Kind kind, const StepGraph& graph, std::span<double> factors) const {
    const Timeline& timeline = scene_->timeline;
    const std::optional<StepId> id = timeline.steps()[graph.round()];
    for (Lanes lanes : scene_->groups) {
      std::erase_if(lanes, [&](std::size_t lane) { return !graph.lanes()[lane].is_present; });
      if (lanes.empty()) continue;
      std::vector<double> losses;
      for (const std::size_t lane : lanes)
        losses.push_back(loss_of(kind, timeline.rank(lane), *timeline.rank(lane).find_step(id)));
      const double usual = usual_loss(lanes, losses);
      for (std::size_t i = 0; i < lanes.size(); ++i) {
        if (losses[i] > 0)
          relieve_lane(kind, lanes[i], std::min(1.0, usual / losses[i]), graph, factors);
      }
    }
  }

  /// The most that a rank of a group is rid of. In a job without a fault, any more is noise.
  double usual_loss(const Lanes& lanes, std::span<const double> losses) const {
    std::vector<double> healthy;
    for (std::size_t i = 0; i < lanes.size(); ++i) {
      if (!slow_ranks_.contains(scene_->timeline.rank(lanes[i]).rank)) healthy.push_back(losses[i]);
    }
    if (healthy.empty()) return 0;
    std::ranges::sort(healthy);
    const bool is_cleared = others_->findings.empty() &&
                            others_->reach == Verdict::Reach::kJudged && !others_->cannot_tell();
    return is_cleared ? healthy.back() : healthy[(healthy.size() - 1) / 2];
  }

  void relieve_lane(Kind kind, std::size_t lane, double part, const StepGraph& graph,
                    std::span<double> factors) const {
    const JobRank& rank = scene_->timeline.rank(lane);
    const std::span<const Slot> slots = graph.slots(lane);
    std::vector<double> amounts(slots.size());
    for (const Lull& lull :
         rank.lulls_in(*rank.find_step(scene_->timeline.steps()[graph.round()]))) {
      const auto slot =
          std::ranges::upper_bound(slots.first(slots.size() - 1), lull.time, {}, &Slot::end);
      if (belongs_to(kind, lull.reason))
        amounts[slot - slots.begin()] += part * static_cast<double>(lull.length);
    }
    const auto shorten = [](double time, double by) { return time > by ? 1 - by / time : 0; };
    // A lull has the time of its last stretch, so what a slot cannot hold lies in earlier ones.
    double amount = 0;
    for (std::size_t slot = slots.size(); slot-- > 0;) {
      const bool is_waiting = scene_->timeline.waiting_slots(lane).contains(slot);
      amount += is_waiting ? 0 : amounts[slot];
      const double factor = shorten(slots[slot].total(), amount);
      factors[graph.work_label(lane, slot)] = factors[graph.gap_label(lane, slot)] = factor;
      factors[graph.launching_label(lane, slot)] =
          kind == Kind::kHostBound ? 1 - part : shorten(slots[slot].launching, amount);
      amount = std::max(0.0, amount - slots[slot].total());
    }
  }

  Finding describe(Kind kind, Nanos gain, bool are_waits_known) const {
    Finding finding{.kind = kind};
    for (const std::optional<StepId> step : steps_) {
      if (step) finding.steps.push_back(*step);
    }
    finding.gain = {finding.steps.empty() ? std::nullopt : std::optional(gain),
                    outline_->share(gain)};
    const bool lacks_ranks = job_->ranks.size() < std::max<std::uint64_t>(others_->known_ranks, 2);
    finding.is_ambiguous = kind == Kind::kCommunicationBound
                               ? !are_waits_known
                               : lacks_ranks && outline_->communication > 0;
    if (const auto step = find_odd_step(kind)) {
      finding.pattern = Finding::Pattern::kSomeSteps;
      finding.steps = {*step};
    }
    if (kind != Kind::kCommunicationBound) {
      const bool is_input = kind == Kind::kInputBound;
      finding.cause = is_input ? Cause::kInput : Cause::kHostCode;
      const IdleReason reason = is_input ? IdleReason::kInput : main_host_reason(*outline_);
      if (const std::string range = outline_->main_place(reason, &IdlePlace::range); !range.empty())
        finding.culprit = Culprit{{"default", range}};
    }
    finding.account = describe_bound(finding, *outline_);
    return finding;
  }

  const Job* job_;
  const StepOutline* outline_;
  Scene* scene_;
  const Verdict* others_;
  std::vector<std::optional<StepId>> steps_;
  std::set<Rank> slow_ranks_;
};

}  // namespace

std::vector<Finding> find_bounds(const Job& job, const StepOutline& outline, Scene* scene,
                                 const Verdict& others) {
  std::vector<Finding> bounds;
  BoundFinder finder(job, outline, scene, others);
  for (const Kind kind : {Kind::kInputBound, Kind::kHostBound, Kind::kCommunicationBound}) {
    if (auto bound = finder.find(kind)) bounds.push_back(std::move(*bound));
  }
  return bounds;
}

}  // namespace stepwatch
