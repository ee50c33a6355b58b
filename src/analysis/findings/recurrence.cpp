#include "analysis/findings/recurrence.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <string>
#include <tuple>
#include <utility>

#include "analysis/findings/levels.h"
#include "analysis/findings/scene.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

using Kind = Finding::Kind;
using Pattern = Finding::Pattern;
using Sighting = History::Sighting;

/// A cause is there all the time if this share of the steps is in stretches that show it.
constexpr double kLastingShare = 0.9;
/// A range is named if this share of the time was lost in it.
constexpr double kLeastCulpritShare = 0.75;
constexpr std::size_t kLeastRegularStalls = 4;

/// What the sightings of one cause have in common.
struct Subject {
  Kind kind = Kind::kSlowRank;
  std::vector<Rank> ranks;
  /// The group of a link, or the range of a pause.
  std::string name;

  friend auto operator<=>(const Subject&, const Subject&) = default;
};

using Cases = std::map<Subject, std::vector<Sighting>>;

std::string range_of(const Finding& finding) {
  return finding.culprit ? finding.culprit->range.name : "";
}

Subject subject_of(const Finding& finding) {
  if (finding.is_bound()) return {finding.kind};
  const bool is_pause = finding.kind == Kind::kStall || finding.kind == Kind::kPeriodic;
  return {finding.kind, finding.ranks, is_pause ? range_of(finding) : finding.group};
}

std::vector<StepId> list_steps(std::span<const Sighting> sightings) {
  std::vector<StepId> steps;
  for (const Sighting& one : sightings)
    steps.insert(steps.end(), one.finding.steps.begin(), one.finding.steps.end());
  if (!std::ranges::is_sorted(steps)) std::ranges::sort(steps);
  steps.erase(std::ranges::unique(steps).begin(), steps.end());
  return steps;
}

/// As `are_planned`, for pauses that are too far apart for one stretch to show their rhythm.
bool are_chores(std::span<const Sighting> sightings) {
  const Finding& first = sightings.front().finding;
  if (first.cause == Cause::kGc || first.cause == Cause::kDevice || first.is_in_transfers ||
      (first.culprit && first.culprit->on_device))
    return false;
  const std::vector<StepId> steps = list_steps(sightings);
  if (steps.size() < kLeastRegularStalls) return false;
  const StepId period = clamp_time(steps[1]) - clamp_time(steps[0]);
  const auto is_off = [&](StepId a, StepId b) { return clamp_time(b) - clamp_time(a) != period; };
  return period > 1 && std::ranges::adjacent_find(steps, is_off) == steps.end();
}

/// One stretch may take for a stall what others have shown to be a chore, or a slow rank.
Subject explain_stalls(const Subject& subject, std::span<const Sighting> sightings,
                       const Cases& cases, const std::vector<Rank>& all_ranks) {
  for (const auto& [other, seen] : cases) {
    const bool is_alike =
        other.ranks == subject.ranks ||
        (other.kind == Kind::kPeriodic && subject.ranks.empty() && !subject.name.empty());
    if ((other.kind == Kind::kPeriodic || other.kind == Kind::kSlowRank) && is_alike &&
        range_of(seen.front().finding) == subject.name)
      return other;
  }
  if (are_chores(sightings))
    return {Kind::kPeriodic, subject.ranks.empty() ? all_ranks : subject.ranks, subject.name};
  // As within one stretch, the stalls of single ranks are one finding, and those of all another.
  return {Kind::kStall, {}, subject.ranks.empty() ? "of all" : "of some"};
}

Cases sort_into_cases(std::vector<Sighting> sightings, const std::vector<Rank>& all_ranks) {
  Cases cases;
  Cases stalls;
  for (Sighting& one : sightings)
    (one.finding.kind == Kind::kStall ? stalls : cases)[subject_of(one.finding)].push_back(
        std::move(one));
  for (auto& [subject, seen] : stalls) {
    std::vector<Sighting>& all = cases[explain_stalls(subject, seen, cases, all_ranks)];
    std::ranges::move(seen, std::back_inserter(all));
  }
  for (auto& [subject, seen] : cases) sort_rows(seen, {}, &Sighting::stretch);
  return cases;
}

/// The sighting whose evidence is shown: of those that `fit`, if any does, that with the median
/// gain.
const Finding& find_typical(std::span<const Sighting> sightings, auto fits) {
  std::vector<const Finding*> all;
  for (const Sighting& one : sightings) all.push_back(&one.finding);
  const auto is_other = [&](const Finding* one) { return !fits(*one); };
  if (!std::ranges::all_of(all, is_other)) std::erase_if(all, is_other);
  sort_rows(all, {}, [](const Finding* one) { return one->gain.share; });
  return *all[(all.size() - 1) / 2];
}

class Joiner {
 public:
  explicit Joiner(const History& history) : history_(&history) {}

  std::optional<Finding> join(const Subject& subject, std::span<const Sighting> sightings) const {
    if (sightings.front().finding.is_bound()) return join_bound(sightings);
    std::optional<std::size_t> onset = find_lasting(sightings);
    // It has not begun there if it was worth a finding before.
    if (onset && gain_of(sightings.first(*onset), 0).share >= kLeastShare) onset.reset();
    if (onset) sightings = sightings.subspan(*onset);
    const std::size_t first = onset ? first_place_of(sightings.front()) : 0;
    const std::optional<std::string> range = find_main_range(sightings);
    Finding finding = find_typical(sightings, [&](const Finding& one) {
      return one.kind == subject.kind && range.value_or(range_of(one)) == range_of(one);
    });
    if (range != range_of(finding)) finding.culprit.reset();
    finding.kind = subject.kind;
    finding.ranks = subject.ranks;
    finding.steps = list_steps(sightings);
    finding.gain = gain_of(sightings, first);
    if (onset) {
      finding.pattern = first > 0 ? Pattern::kSinceFirstStep : Pattern::kAlways;
    } else {
      finding.pattern =
          share_shown(sightings) < kLastingShare ? Pattern::kSomeSteps : Pattern::kAlways;
    }
    add_up(sightings, finding);
    finding.rounds = std::max(history_->pace.size() - first, finding.high_rounds);
    const bool is_of_all = finding.kind == Kind::kStall && finding.ranks.empty();
    if (finding.gain.share < (is_of_all ? kLeastRise : kLeastShare)) return std::nullopt;
    return finding;
  }

 private:
  /// Its words have the figures of one stretch, so it keeps the gain of that one.
  std::optional<Finding> join_bound(std::span<const Sighting> sightings) const {
    std::size_t all = 0;
    for (const History::OfStretch& stretch : history_->stretches) all += stretch.outlined;
    std::size_t shown = 0;
    for (const Sighting& one : sightings) shown += history_->stretches[one.stretch].outlined;
    if (2 * shown < all) return std::nullopt;
    Finding finding = find_typical(sightings, [](const Finding&) { return true; });
    finding.steps = list_steps(sightings);
    return finding;
  }

  /// The place in the pace from which a sighting's gain counts.
  std::size_t first_place_of(const Sighting& one) const {
    const std::span<const StepPace> pace = history_->pace_of(one.stretch);
    const Finding& finding = one.finding;
    const bool begins_late = finding.pattern == Pattern::kSinceFirstStep && !finding.steps.empty();
    return history_->stretches[one.stretch].first +
           (begins_late
                ? std::ranges::lower_bound(pace, finding.steps.front(), {}, &StepPace::step) -
                      pace.begin()
                : 0);
  }

  std::size_t count_steps(const Sighting& one) const {
    const History::OfStretch& stretch = history_->stretches[one.stretch];
    return stretch.first + stretch.count - first_place_of(one);
  }

  std::size_t count_lasting(const Sighting& one) const {
    return one.finding.pattern == Pattern::kSomeSteps ? 0 : count_steps(one);
  }

  /// The share of the steps in which it is there all the time.
  double share_shown(std::span<const Sighting> sightings) const {
    std::size_t shown = 0;
    for (const Sighting& one : sightings) shown += count_lasting(one);
    return static_cast<double>(shown) / std::max(static_cast<double>(history_->pace.size()), 1.0);
  }

  double saved_by(const Sighting& one) const {
    return static_cast<double>(one.finding.gain.per_step.value_or(0)) *
           static_cast<double>(count_steps(one));
  }

  /// Over the steps from a place in the pace on. As in one stretch, it is what mending this alone
  /// gains, unless other causes hide most of that.
  Gain gain_of(std::span<const Sighting> sightings, std::size_t first) const {
    const std::span<const StepPace> steps = std::span(history_->pace).subspan(first);
    double time = 1;
    for (const StepPace& step : steps) time += step.real;
    double all = 0;
    double alone = 0;
    for (const Sighting& one : sightings) {
      all += saved_by(one);
      alone += one.finding.gain.is_hidden ? 0 : saved_by(one);
    }
    constexpr double kLeastUnhidden = 0.4;
    const bool is_hidden =
        alone < all && (alone < kLeastShare * time || alone < kLeastUnhidden * all);
    const double saved = is_hidden ? all : alone;
    return {to_nanos(saved / std::max(static_cast<double>(steps.size()), 1.0)), saved / time,
            is_hidden};
  }

  /// That in which most of the time was lost; an empty name for none. Empty if they disagree.
  std::optional<std::string> find_main_range(std::span<const Sighting> sightings) const {
    std::map<std::string, double> saved;
    double all = 0;
    for (const Sighting& one : sightings) {
      saved[range_of(one.finding)] += saved_by(one);
      all += saved_by(one);
    }
    const auto most =
        std::ranges::max_element(saved, {}, [](const auto& one) { return one.second; });
    return most->second >= kLeastCulpritShare * all ? std::optional(most->first) : std::nullopt;
  }

  /// The first of the sightings from which on it is there until the end.
  std::optional<std::size_t> find_lasting(std::span<const Sighting> sightings) const {
    const History::OfStretch& last = history_->stretches[sightings.back().stretch];
    if (last.first + last.count < history_->pace.size() || count_lasting(sightings.back()) == 0)
      return std::nullopt;
    std::optional<std::size_t> onset;
    std::size_t shown = 0;
    for (std::size_t i = sightings.size(); i-- > 0;) {
      shown += count_lasting(sightings[i]);
      const std::size_t since = history_->pace.size() - first_place_of(sightings[i]);
      if (count_lasting(sightings[i]) > 0 &&
          static_cast<double>(shown) >= kLastingShare * static_cast<double>(since))
        onset = i;
    }
    return onset;
  }

  static void add_up(std::span<const Sighting> sightings, Finding& finding) {
    std::set<Rank> ranks(finding.ranks.begin(), finding.ranks.end());
    finding.high_rounds = 0;
    if (finding.arrivals) finding.arrivals->collectives = finding.arrivals->last_at = 0;
    for (const auto& [stretch, part] : sightings) {
      finding.high_rounds += part.high_rounds;
      ranks.insert(part.ranks.begin(), part.ranks.end());
      if (part.host != finding.host) finding.host.clear();
      if (part.stage != finding.stage) finding.stage.reset();
      if (!finding.arrivals || !part.arrivals) continue;
      finding.arrivals->collectives += part.arrivals->collectives;
      finding.arrivals->last_at += part.arrivals->last_at;
    }
    finding.ranks.assign(ranks.begin(), ranks.end());
    finding.is_host_slow &= !finding.host.empty();
  }

  const History* history_;
};

}  // namespace

void History::add(std::vector<Finding> findings, std::span<const StepPace> more,
                  std::size_t outlined) {
  for (Finding& finding : findings) sightings.push_back({stretches.size(), std::move(finding)});
  stretches.push_back({pace.size(), more.size(), outlined});
  pace.insert(pace.end(), more.begin(), more.end());
}

std::vector<Finding> join_findings(History history) {
  std::vector<Finding> findings = std::move(history.overall);
  const Joiner joiner(history);
  for (const auto& [subject, sightings] :
       sort_into_cases(std::move(history.sightings), history.ranks)) {
    if (auto finding = joiner.join(subject, sightings)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace stepwatch
