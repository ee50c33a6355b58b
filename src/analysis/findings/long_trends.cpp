#include "analysis/findings/long_trends.h"

#include <algorithm>
#include <iterator>
#include <utility>

#include "analysis/findings/levels.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

using Kind = Finding::Kind;

/// Of the usual step, as for a stall of all ranks.
constexpr double kLeastSpell = 0.25;

bool is_stall_of_all(const Finding& finding) {
  return finding.kind == Kind::kStall && finding.ranks.empty();
}

/// The places in the pace of the steps that no pause explains.
Rounds list_calm_places(const History& history, bool with_stalls_of_all) {
  std::vector<StepId> paused;
  for (const auto& [stretch, finding] : history.sightings) {
    if (with_stalls_of_all && is_stall_of_all(finding)) continue;
    if (finding.kind == Kind::kPeriodic || finding.kind == Kind::kStall)
      paused.insert(paused.end(), finding.steps.begin(), finding.steps.end());
  }
  std::ranges::sort(paused);
  Rounds places;
  for (std::size_t place = 0; place < history.pace.size(); ++place) {
    if (!std::ranges::binary_search(paused, history.pace[place].step)) places.push_back(place);
  }
  return places;
}

class TrendFinder {
 public:
  TrendFinder(const History& history, std::span<const Finding> slowdowns, Rounds places)
      : history_(&history), slowdowns_(slowdowns), places_(std::move(places)) {
    for (const StepPace& step : history.pace) calm_.push_back(step.calm);
  }

  std::optional<Finding> find_slowdown() const {
    const std::optional<std::size_t> split = find_rise(calm_, places_);
    if (!split) return find_late_slowdown();
    const std::span<const std::size_t> after = std::span(places_).subspan(*split);
    Finding finding = describe(Kind::kSlowdown, std::span(places_).first(*split), after);
    finding.pattern = Finding::Pattern::kSinceFirstStep;
    finding.gain = {finding.time - finding.usual,
                    static_cast<double>(finding.time - finding.usual) / mean_real(after)};
    return finding.gain.share >= kLeastRise ? std::optional(std::move(finding)) : std::nullopt;
  }

  /// Whole stretches that are slow, with its start and its end in those beside them.
  std::optional<Finding> find_spell() const {
    if (places_.empty()) return std::nullopt;
    const double bar = (1 + kLeastSpell) * median(values_at(calm_, places_));
    Rounds raised;
    std::vector<bool> is_slow;
    for (const History::OfStretch& stretch : history_->stretches) {
      const std::span<const std::size_t> own = places_in(stretch);
      const auto begins_here = [&](const Finding& one) {
        return step_at(own.front()) <= one.steps.front() &&
               one.steps.front() <= step_at(own.back());
      };
      is_slow.push_back(!own.empty() && (median(values_at(calm_, own)) > bar ||
                                         std::ranges::any_of(slowdowns_, begins_here)));
    }
    for (std::size_t i = 0; i < is_slow.size(); ++i) {
      if (!is_slow[i] && !(i > 0 && is_slow[i - 1]) && !(i + 1 < is_slow.size() && is_slow[i + 1]))
        continue;
      std::ranges::copy_if(places_in(history_->stretches[i]), std::back_inserter(raised),
                           [&](std::size_t place) { return calm_[place] > bar; });
    }
    if (raised.empty()) return std::nullopt;
    Finding finding = describe(Kind::kStall, without(places_, raised), raised);
    finding.pattern = Finding::Pattern::kSomeSteps;
    const double gain = static_cast<double>(finding.time - finding.usual) *
                        static_cast<double>(raised.size()) / static_cast<double>(places_.size());
    finding.gain = {to_nanos(gain), gain / mean_real(places_)};
    return finding.gain.share >= kLeastRise ? std::optional(std::move(finding)) : std::nullopt;
  }

 private:
  StepId step_at(std::size_t place) const { return history_->pace[place].step; }

  std::span<const std::size_t> places_in(const History::OfStretch& stretch) const {
    return {std::ranges::lower_bound(places_, stretch.first),
            std::ranges::lower_bound(places_, stretch.first + stretch.count)};
  }

  double mean_real(std::span<const std::size_t> places) const {
    double sum = 0;
    for (const std::size_t place : places) sum += history_->pace[place].real;
    return std::max(sum / static_cast<double>(places.size()), 1.0);
  }

  /// One that the last stretch has found, and that is too short to move the level of the run.
  std::optional<Finding> find_late_slowdown() const {
    if (slowdowns_.empty()) return std::nullopt;
    const auto last = std::ranges::find_if(history_->stretches.rbegin(), history_->stretches.rend(),
                                           [](const auto& stretch) { return stretch.count > 0; });
    if (last == history_->stretches.rend() ||
        slowdowns_.back().steps.front() < step_at(last->first))
      return std::nullopt;
    return slowdowns_.back();
  }

  /// Where the time went is known only if the stretch in which the rise began has seen it.
  Finding describe(Kind kind, std::span<const std::size_t> usual,
                   std::span<const std::size_t> raised) const {
    const StepId onset = step_at(raised.front());
    const auto seen = std::ranges::find_if(slowdowns_, [&](const Finding& one) {
      constexpr StepId kNear = 3;
      return clamp_time(one.steps.front()) - kNear <= onset && onset <= one.steps.back();
    });
    Finding finding = seen != slowdowns_.end() ? *seen : Finding();
    finding.kind = kind;
    finding.steps.clear();
    for (const std::size_t place : raised) finding.steps.push_back(step_at(place));
    finding.time = to_nanos(mean(values_at(calm_, raised)));
    finding.usual = to_nanos(mean(values_at(calm_, usual)));
    finding.high_rounds = raised.size();
    finding.rounds = raised.size() + usual.size();
    return finding;
  }

  const History* history_;
  std::span<const Finding> slowdowns_;
  Rounds places_;
  std::vector<double> calm_;
};

}  // namespace

void replace_trends(History& history) {
  std::vector<Finding> slowdowns;
  for (const auto& [stretch, finding] : history.sightings) {
    if (finding.kind == Kind::kSlowdown && !finding.steps.empty()) slowdowns.push_back(finding);
  }
  std::erase_if(history.sightings,
                [](const History::Sighting& one) { return one.finding.kind == Kind::kSlowdown; });
  std::optional<Finding> trend =
      TrendFinder(history, slowdowns, list_calm_places(history, false)).find_slowdown();
  if (!trend) trend = TrendFinder(history, slowdowns, list_calm_places(history, true)).find_spell();
  if (!trend) return;
  std::erase_if(history.sightings, [&](const History::Sighting& one) {
    return is_stall_of_all(one.finding) && std::ranges::includes(trend->steps, one.finding.steps);
  });
  history.overall.push_back(std::move(*trend));
}

}  // namespace stepwatch
