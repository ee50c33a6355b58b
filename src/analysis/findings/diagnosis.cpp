#include "analysis/findings/diagnosis.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "analysis/findings/link_leads.h"
#include "analysis/findings/rank_leads.h"
#include "analysis/findings/stage_leads.h"
#include "analysis/findings/trends.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr double kMostReplayError = 0.1;
constexpr double kLeastDoubt = 0.1;
/// Every job has some, if only from noise. This much makes a step 5% longer than an even one.
constexpr double kLeastImbalance = 0.05 / 1.05;

/// The rounds that most ranks have. In another, the replay would lack whoever was waited for.
std::vector<std::size_t> choose_rounds(const Scene& scene) {
  std::map<std::size_t, std::vector<std::size_t>> by_lanes;
  for (const std::size_t round : scene.all_rounds()) {
    const auto has_round = [&](const std::vector<double>& work) {
      return !std::isnan(work[round]);
    };
    by_lanes[std::ranges::count_if(scene.work, has_round)].push_back(round);
  }
  const std::vector<std::size_t>& fullest = by_lanes.rbegin()->second;
  return 2 * fullest.size() >= scene.timeline.rounds() ? fullest : scene.all_rounds();
}

WhatIf operator+(WhatIf what_if, const Mend& mend) {
  what_if.push_back(&mend);
  return what_if;
}

/// Asks each what-if once, however often it is wanted.
class Questions {
 public:
  std::size_t ask(const WhatIf& what_if) {
    const std::size_t place = std::ranges::find(asked_, what_if) - asked_.begin();
    if (place == asked_.size()) asked_.push_back(what_if);
    return place;
  }

  void answer(const Scene& scene) {
    has_steps_ = scene.timeline.has_steps();
    rounds_ = choose_rounds(scene);
    replayed_ = replay(scene.timeline, rounds_, asked_);
    const std::size_t wanted = rounds_.size();
    std::erase_if(rounds_, [&](std::size_t round) { return std::isnan(replayed_.real[round]); });
    if (2 * rounds_.size() < wanted) rounds_.clear();
  }

  /// Whether most rounds could be replayed.
  bool are_answered() const { return !rounds_.empty() && real() > 0; }
  std::span<const double> series(std::size_t what_if) const { return replayed_.lengths[what_if]; }
  std::span<const double> real_series() const { return replayed_.real; }
  double length(std::size_t what_if, std::size_t first_round = 0) const {
    return mean_from(series(what_if), first_round);
  }
  double real(std::size_t first_round = 0) const { return mean_from(replayed_.real, first_round); }

  Gain gain(std::size_t from, std::size_t to, std::size_t first_round = 0) const {
    const double time = length(from, first_round) - length(to, first_round);
    return {has_steps_ ? std::optional(to_nanos(time)) : std::nullopt,
            time / std::max(real(first_round), 1.0)};
  }

 private:
  double mean_from(std::span<const double> lengths, std::size_t first_round) const {
    std::vector<double> values;
    for (const std::size_t round : rounds_) {
      if (round >= first_round) values.push_back(lengths[round]);
    }
    return mean(values);
  }

  std::vector<WhatIf> asked_;
  std::vector<std::size_t> rounds_;
  Replayed replayed_;
  bool has_steps_ = false;
};

class Diagnoser {
 public:
  Diagnoser(const Scene& scene, std::size_t job_ranks, Diagnosis& diagnosis)
      : scene_(&scene),
        diagnosis_(&diagnosis),
        ranks_(find_rank_leads(scene, job_ranks)),
        stages_(find_stage_leads(scene, ranks_.reliefs)),
        leads_(std::move(ranks_.leads)),
        rank_leads_(leads_.size()),
        even_(even_out(scene, scene.all_lanes(), ranks_.reliefs, find_common_peaks(scene))) {
    std::ranges::move(find_link_leads(scene), std::back_inserter(leads_));
  }

  void run() {
    ask();
    questions_.answer(*scene_);
    if (questions_.are_answered())
      diagnosis_->replay_error = questions_.length(unchanged_) / questions_.real() - 1;
    if (std::abs(diagnosis_->replay_error.value_or(1)) > kMostReplayError) {
      if (diagnosis_->blind_spots.empty())
        diagnosis_->blind_spots.push_back(
            {Blindness::kUnexplained, scene_->about({}, scene_->all_lanes()).ranks});
      return;
    }
    diagnosis_->slowdown =
        std::max(1.0, questions_.length(unchanged_) / std::max(questions_.length(ideal_), 1.0));
    for (std::size_t i = 0; i < leads_.size(); ++i) confirm(leads_[i], tests_[i]);
    if (stages_ && stages_->lead) confirm_stage(*stages_->lead, stages_->are_stages);
    confirm_unevenness();
    for (Finding& trend : find_trends(*scene_, questions_.series(calm_), questions_.real_series()))
      confirm_trend(std::move(trend));
    note_pace();
    // Then it was hidden only by transfers that may be no transfers.
    if (reported_leads_ == 1) {
      for (Finding& finding : diagnosis_->findings) finding.gain.is_hidden = false;
    }
  }

 private:
  /// The what-ifs in which a lead is the only one mended, and the only one not.
  struct Test {
    std::size_t alone = 0;
    std::size_t all_others = 0;
  };

  WhatIf all_leads_but(const Lead* left_out) const {
    WhatIf what_if;
    for (const Lead& lead : leads_) {
      if (&lead != left_out) what_if.push_back(&lead.mend);
    }
    return what_if;
  }

  void ask() {
    const Lead* stage = stages_ && stages_->lead ? &*stages_->lead : nullptr;
    const auto with_stage = [&](const WhatIf& what_if) {
      return stage != nullptr ? what_if + stage->mend : what_if;
    };
    const WhatIf leads = all_leads_but(nullptr);
    unchanged_ = questions_.ask({});
    mended_ = questions_.ask(leads);
    all_ = questions_.ask(with_stage(leads));
    for (const Lead& lead : leads_)
      tests_.push_back(
          {questions_.ask({&lead.mend}), questions_.ask(with_stage(all_leads_but(&lead)))});
    if (stages_ && stage != nullptr) {
      stage_test_ = {questions_.ask({&stage->mend}), mended_};
      cut_ = questions_.ask(leads + stages_->cut);
    }
    calm_ = questions_.ask(ranks_.stalls ? leads + ranks_.stalls->mend : leads);
    evened_ = questions_.ask(leads + even_);
    ideal_ =
        stages_ && stages_->are_stages ? questions_.ask(leads + even_ + stages_->spread) : evened_;
  }

  /// A lead gains what it does alone, unless the others hide most of that.
  Gain gain_of(const Lead& lead, Test test) const {
    const Gain alone = questions_.gain(unchanged_, test.alone, lead.first_round);
    Gain last = questions_.gain(test.all_others, all_, lead.first_round);
    if (last.share <= alone.share || (alone.share >= kLeastShare && alone.share >= last.share / 2))
      return alone;
    last.is_hidden = true;
    return last;
  }

  void report(Lead& lead, Gain gain) {
    ++reported_leads_;
    for (Finding& finding : lead.findings) {
      finding.gain = gain;
      diagnosis_->findings.push_back(std::move(finding));
    }
  }

  void confirm(Lead& lead, Test test) {
    const Gain gain = gain_of(lead, test);
    if (gain.share < (lead.doubt == Blindness::kUnevenLinks ? kLeastDoubt : kLeastShare)) return;
    // A host's work is measured too low on ranks that a slow link keeps waiting, so theirs may be
    // just as slow.
    const bool is_behind_link = gain.is_hidden && lead.findings.front().cause == Cause::kHostCode &&
                                leads_.size() > rank_leads_;
    if (is_behind_link) return;
    if (!lead.doubt && (!gain.is_hidden || !lead.may_be_waiting)) return report(lead, gain);
    for (const Finding& finding : lead.findings)
      diagnosis_->blind_spots.push_back({lead.doubt.value_or(Blindness::kIdle), finding.ranks});
  }

  void confirm_stage(Lead& lead, bool are_stages) {
    Gain gain = gain_of(lead, stage_test_);
    // Spreading can make a step longer. Without a replica, the excess may also be the rank's own.
    if (gain.share < kLeastShare && lead.findings.front().is_ambiguous)
      gain = questions_.gain(mended_, cut_);
    if (gain.share < kLeastShare) return;
    if (are_stages) return report(lead, gain);
    diagnosis_->blind_spots.push_back({Blindness::kNoPeers, lead.findings.front().ranks});
  }

  /// Where the work is uneven all over, its highest peaks are no stalls.
  void confirm_unevenness() {
    const Gain stalls = questions_.gain(mended_, calm_);
    const Gain rest = questions_.gain(calm_, evened_);
    Finding& imbalance = ranks_.imbalance;
    const auto cause = ranks_.stalls ? ranks_.stalls->findings.front().cause : std::nullopt;
    const bool are_inputs = cause == Cause::kMoreWork;
    const bool is_uneven = rest.share + (are_inputs ? stalls.share : 0) >=
                           (imbalance.fast_ranks.empty() ? kLeastImbalance : kLeastShare);
    const bool has_stalls = ranks_.stalls && stalls.share >= kLeastShare && !are_inputs &&
                            stalls.share > rest.share && !(is_uneven && cause == Cause::kDevice);
    if (ranks_.stalls && has_stalls) {
      report(*ranks_.stalls, stalls);
      diagnosis_->stalls = std::move(ranks_.each_stall);
    }
    imbalance.gain = has_stalls ? rest : questions_.gain(mended_, evened_);
    imbalance.steps = scene_->steps_of(scene_->all_rounds());
    if (is_uneven) diagnosis_->findings.push_back(std::move(imbalance));
  }

  void note_pace() {
    for (const std::size_t round : scene_->all_rounds()) {
      const double calm = questions_.series(calm_)[round];
      if (const auto step = scene_->timeline.steps()[round]; step && !std::isnan(calm))
        diagnosis_->pace.push_back({*step, questions_.real_series()[round], calm});
    }
  }

  bool is_explained(const Finding& trend) const {
    using enum Finding::Kind;
    // They may then be waits.
    if (trend.is_in_transfers) return !diagnosis_->blind_spots.empty();
    const bool is_on_host = trend.culprit && !trend.culprit->on_device && trend.grown_ranks.empty();
    const auto explains = [&](const Finding& one) {
      if (one.kind == kImbalance && one.ranks.empty()) return !is_on_host;
      return one.kind != kStall && !trend.grown_ranks.empty() &&
             std::ranges::includes(one.ranks, trend.grown_ranks);
    };
    return trend.kind == kStall && std::ranges::any_of(diagnosis_->findings, explains);
  }

  /// In a pause of all ranks some are always the last, which is no finding of its own.
  void confirm_trend(Finding trend) {
    if (is_explained(trend)) return;
    std::erase_if(diagnosis_->findings, [&](const Finding& own) {
      if (own.kind != trend.kind || !std::ranges::includes(trend.steps, own.steps)) return false;
      const Nanos gain = own.gain.per_step.value_or(0);
      trend.time += to_nanos(static_cast<double>(gain) * static_cast<double>(trend.rounds) /
                             static_cast<double>(trend.high_rounds));
      trend.gain = {trend.gain.per_step.value_or(0) + gain, trend.gain.share + own.gain.share};
      return true;
    });
    diagnosis_->findings.push_back(std::move(trend));
  }

  const Scene* scene_;
  Diagnosis* diagnosis_;
  RankLeads ranks_;
  std::optional<StageLeads> stages_;
  /// Of ranks and links.
  std::vector<Lead> leads_;
  std::size_t rank_leads_;
  Mend even_;

  std::size_t reported_leads_ = 0;

  Questions questions_;
  std::vector<Test> tests_;
  Test stage_test_;
  std::size_t unchanged_ = 0;
  /// With those leads mended, and in each of the rest something more.
  std::size_t mended_ = 0;
  std::size_t all_ = 0;
  std::size_t cut_ = 0;
  std::size_t calm_ = 0;
  std::size_t evened_ = 0;
  std::size_t ideal_ = 0;
};

}  // namespace

Diagnosis diagnose(Scene& scene, std::size_t job_ranks) {
  Diagnosis diagnosis{.blind_spots = find_blind_matches(scene.timeline)};
  if (std::ranges::any_of(diagnosis.blind_spots, forbids_findings, &BlindSpot::blindness))
    return diagnosis;
  // An untraced wait may be for a rank that waits for an absent one.
  scene.timeline.keep_unknown_waits(true);
  diagnosis.wait_untraced = drop_untraced_waits(scene);
  scene.timeline.keep_unknown_waits(false);
  Diagnoser(scene, job_ranks, diagnosis).run();
  return diagnosis;
}

std::vector<StepPicture> draw_some_steps(const Scene& scene, std::span<const Finding> findings) {
  constexpr std::size_t kMostPictures = 6;
  const Timeline& timeline = scene.timeline;
  if (timeline.is_of_sums() || timeline.lanes() < 2) return {};
  std::vector<std::size_t> by_length = choose_rounds(scene);
  sort_rows(by_length, {}, [&](std::size_t round) {
    return timeline.window(0, round).value_or(Interval{}).length();
  });
  std::vector<std::size_t> rounds;
  std::vector<Rank> wanted;
  for (const Finding& finding : findings) {
    wanted.insert(wanted.end(), finding.ranks.begin(), finding.ranks.end());
    if (finding.pattern == Finding::Pattern::kAlways || finding.steps.empty()) continue;
    rounds.push_back(
        std::ranges::lower_bound(timeline.steps(), std::optional(finding.steps.back())) -
        timeline.steps().begin());
  }
  rounds.resize(std::min(rounds.size(), kMostPictures - 3));
  rounds.insert(rounds.end(),
                {by_length[by_length.size() / 2], by_length.back(), by_length.front()});
  std::vector<StepPicture> pictures;
  for (auto round = rounds.begin(); round != rounds.end(); ++round) {
    if (std::find(rounds.begin(), round, *round) != round) continue;
    if (auto picture = picture_of(timeline, *round, wanted))
      pictures.push_back(std::move(*picture));
  }
  return pictures;
}

}  // namespace stepwatch
