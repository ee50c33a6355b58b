#include "analysis/findings/long_trends.h"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <utility>

#include "analysis/findings/levels.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

using Kind = Finding::Kind;

/// Fewer long steps in a row are a stall or uneven work, which their own stretch has judged.
constexpr std::size_t kShortestSpell = 8;
/// A slowdown lasts if so many of the steps since its start are slow.
constexpr double kLeastSlowShare = 0.8;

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
  TrendFinder(const History& history, std::vector<Finding> slowdowns)
      : history_(&history), slowdowns_(std::move(slowdowns)) {
    for (const StepPace& step : history.pace) {
      calm_.push_back(step.calm);
      real_.push_back(step.real);
    }
  }

  std::optional<Finding> find_slowdown(const Rounds& places) const {
    const std::optional<std::size_t> split = find_rise(calm_, places);
    if (!split) return std::nullopt;
    const std::span<const std::size_t> after = std::span(places).subspan(*split);
    std::optional<Finding> finding =
        describe(Kind::kSlowdown, std::span(places).first(*split), after);
    if (!finding || !lasts(*finding, after)) return std::nullopt;
    const Nanos rise = finding->time - finding->usual;
    finding->pattern = Finding::Pattern::kSinceFirstStep;
    finding->gain = {rise,
                     static_cast<double>(rise) / std::max(mean(values_at(real_, after)), 1.0)};
    return finding->gain.share >= kLeastRise ? finding : std::nullopt;
  }

  /// One that the last stretch has found, and that is too short to move the level of the run.
  std::optional<Finding> find_late_slowdown() const {
    const auto last = std::ranges::find_if(history_->stretches.rbegin(), history_->stretches.rend(),
                                           [](const auto& stretch) { return stretch.count > 0; });
    if (slowdowns_.empty() || last == history_->stretches.rend() ||
        slowdowns_.back().steps.front() < history_->pace[last->first].step)
      return std::nullopt;
    return slowdowns_.back();
  }

  /// The runs of long steps that have passed.
  Rounds list_spells(const Rounds& places) const {
    const Rounds raised = find_raised(calm_, places);
    Rounds spells;
    for (auto first = raised.begin(); first != raised.end();) {
      const auto [end, next] =
          std::mismatch(first, raised.end(), std::ranges::lower_bound(places, *first));
      if (std::cmp_greater_equal(end - first, kShortestSpell) && next != places.end())
        spells.insert(spells.end(), first, end);
      first = end;
    }
    return spells;
  }

  std::optional<Finding> describe_spells(const Rounds& places, const Rounds& spells) const {
    if (spells.empty()) return std::nullopt;
    std::optional<Finding> finding = describe(Kind::kStall, without(places, spells), spells);
    if (!finding || finding->time - finding->usual <= finding->usual / 4) return std::nullopt;
    const double gain = static_cast<double>(finding->time - finding->usual) *
                        static_cast<double>(spells.size()) / static_cast<double>(places.size());
    finding->pattern = Finding::Pattern::kSomeSteps;
    finding->gain = {to_nanos(gain), gain / std::max(mean(values_at(real_, places)), 1.0)};
    return finding->gain.share >= kLeastRise ? finding : std::nullopt;
  }

 private:
  bool lasts(const Finding& slowdown, std::span<const std::size_t> after) const {
    constexpr std::size_t kBlocks = 16;
    const double bar =
        std::lerp(static_cast<double>(slowdown.usual), static_cast<double>(slowdown.time), 0.25);
    const std::size_t length =
        std::max(after.size() / kBlocks, std::min(after.size(), kShortestSpell));
    std::size_t blocks = 0;
    double slow = 0;
    for (; after.size() >= length; after = after.subspan(length), ++blocks)
      slow += median(values_at(calm_, after.first(length))) > bar ? 1 : 0;
    return slow >= kLeastSlowShare * static_cast<double>(blocks);
  }

  /// Empty if the steps were not really longer: a slow rank whose file ends is no longer mended.
  std::optional<Finding> describe(Kind kind, std::span<const std::size_t> usual,
                                  std::span<const std::size_t> raised) const {
    const Nanos time = to_nanos(mean(values_at(calm_, raised)));
    const Nanos rise = time - to_nanos(mean(values_at(calm_, usual)));
    if (to_nanos(mean(values_at(real_, raised)) - mean(values_at(real_, usual))) < rise / 2)
      return std::nullopt;
    // Where the time went is known only if the stretch in which the rise began has seen most of it.
    const StepId onset = history_->pace[raised.front()].step;
    const auto seen = std::ranges::find_if(slowdowns_, [&](const Finding& one) {
      constexpr StepId kNear = 3;
      return clamp_time(one.steps.front()) - kNear <= onset && onset <= one.steps.back() &&
             std::abs(clamp_time(one.time - one.usual) - rise) <= rise / 3;
    });
    Finding finding = seen != slowdowns_.end() ? *seen : Finding();
    finding.kind = kind;
    finding.steps.clear();
    for (const std::size_t place : raised) finding.steps.push_back(history_->pace[place].step);
    finding.time = time;
    finding.usual = time - rise;
    finding.high_rounds = raised.size();
    finding.rounds = raised.size() + usual.size();
    return finding;
  }

  const History* history_;
  /// Those that single stretches have found.
  std::vector<Finding> slowdowns_;
  std::vector<double> calm_;
  std::vector<double> real_;
};

}  // namespace

void replace_trends(History& history) {
  std::vector<Finding> slowdowns;
  for (const auto& [stretch, finding] : history.sightings) {
    if (finding.kind == Kind::kSlowdown && !finding.steps.empty()) slowdowns.push_back(finding);
  }
  const TrendFinder finder(history, std::move(slowdowns));
  const Rounds calm = list_calm_places(history, false);
  std::optional<Finding> slowdown = finder.find_slowdown(calm);
  if (!slowdown) {
    const Rounds places = list_calm_places(history, true);
    const Rounds spells = finder.list_spells(places);
    if (auto stall = finder.describe_spells(places, spells))
      history.overall.push_back(std::move(*stall));
    if (!spells.empty()) slowdown = finder.find_slowdown(without(calm, spells));
  }
  if (!slowdown) slowdown = finder.find_late_slowdown();
  if (slowdown) history.overall.push_back(std::move(*slowdown));
  std::erase_if(history.sightings, [&](const History::Sighting& one) {
    const auto covers = [&](const Finding& trend) {
      return std::ranges::includes(trend.steps, one.finding.steps);
    };
    return one.finding.kind == Kind::kSlowdown ||
           (is_stall_of_all(one.finding) && std::ranges::any_of(history.overall, covers));
  });
}

}  // namespace stepwatch
