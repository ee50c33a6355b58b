#include "analysis/findings/culprit.h"

#include <algorithm>
#include <cmath>
#include <iterator>

namespace stepwatch {
namespace {

constexpr double kExplained = 0.8;
/// Of a step. Some range always explains less.
constexpr double kLeastExcess = 0.01;
constexpr double kErrors = 2;

}  // namespace

struct RangeExcesses::Candidate {
  std::uint32_t range = 0;
  double excess = 0;
  double peers = 0;
  double noise = 0;
  /// The length of one occurrence. A range is shorter than those around it, on whichever thread.
  double length = 0;
  /// Of two ranges with the same bounds, the inner one has the time to itself.
  double self = 0;
  bool has_backward = false;
};

const Excess& RangeExcesses::of(std::uint32_t range, Measure measure) {
  const std::pair key(range, measure);
  const auto found = known_.find(key);
  if (found != known_.end()) return found->second;
  return known_.emplace(key, Excess(group_->times_in(range, measure), suspect_)).first->second;
}

RangeExcesses::Candidate RangeExcesses::assess(std::uint32_t range, Measure measure,
                                               std::span<const RankStep> spots) {
  const Excess& excess = of(range, measure);
  Candidate candidate{.range = range, .noise = excess.noise()};
  std::vector<double> excesses;
  std::vector<double> baselines;
  double count = 0;
  for (const RankStep spot : spots) {
    if (std::isnan(excess.at(spot.peer, spot.step))) continue;
    excesses.push_back(excess.at(spot.peer, spot.step));
    baselines.push_back(excess.baseline(spot.peer, spot.step));
    if (const auto cell = group_->cell(spot, range)) {
      count += static_cast<double>(cell->row.count);
      candidate.length += static_cast<double>(cell->row.times.host.value_or(0));
      candidate.self += static_cast<double>(cell->row.times.self.value_or(0));
    }
  }
  candidate.excess = trimmed_mean(std::move(excesses));
  candidate.peers = trimmed_mean(std::move(baselines));
  candidate.length /= std::max(count, 1.0);
  return candidate;
}

std::vector<RangeExcesses::Candidate> RangeExcesses::assess_whole_modules(
    Measure measure, std::span<const RankStep> spots, double least) {
  const double least_part = (1 - kExplained) * least;
  std::map<std::string_view, Candidate> parts;
  for (const std::uint32_t range : group_->ranges_over(least_part, spots, true)) {
    if (!group_->is_module(range) || is_hidden_from_stream(range, spots, least_part)) continue;
    const Candidate part = assess(range, measure, spots);
    if (part.excess >= least_part) parts.emplace(group_->name_of(range).name, part);
  }
  std::vector<Candidate> wholes;
  for (const auto& [name, forward] : parts) {
    const auto found = parts.find(std::string(name) + " (backward)");
    if (found == parts.end()) continue;
    const Candidate& backward = found->second;
    if (forward.excess + backward.excess < least) continue;
    wholes.push_back({forward.range, forward.excess + backward.excess,
                      forward.peers + backward.peers, std::hypot(forward.noise, backward.noise),
                      forward.length + backward.length, forward.self + backward.self, true});
  }
  return wholes;
}

std::optional<Culprit> RangeExcesses::find_culprit(std::span<const RankStep> spots) {
  std::vector<RankStep> sampled;
  std::ranges::copy_if(spots, std::back_inserter(sampled),
                       [&](RankStep spot) { return group_->has_modules(spot); });
  std::optional<Culprit> in_all = search(spots, false);
  // One step alone could have had a pause anywhere.
  if (sampled.size() < 2) return in_all;
  std::optional<Culprit> in_sample = search(sampled, true);
  return in_sample && in_sample->range.domain == kModuleDomain ? in_sample : in_all;
}

bool RangeExcesses::is_hidden_from_stream(std::uint32_t range, std::span<const RankStep> spots,
                                          double least) {
  const auto cell = group_->cell(spots.front(), range);
  return cell && cell->row.times.device && group_->waits_on_stream(spots.front()) &&
         assess(range, Measure::kDeviceWithoutCommunication, spots).excess < least;
}

std::optional<Culprit> RangeExcesses::search(std::span<const RankStep> spots, bool with_modules) {
  const std::vector<double> values = work_.at(spots);
  const double excess = trimmed_mean(values);
  if (excess < kLeastExcess * group_->step_length()) return std::nullopt;
  const double error = work_.noise() / std::sqrt(static_cast<double>(values.size()));
  const double least_excess = std::max(excess - kErrors * error, excess / 2);
  const std::vector<std::uint32_t> ranges =
      group_->ranges_over(kExplained * least_excess, spots, with_modules);
  // A slow device also holds up the host, in some later range, so the device is asked first.
  for (const Measure measure :
       {Measure::kDeviceWork, Measure::kHost, Measure::kHostWithoutCommunication,
        Measure::kDeviceWithoutCommunication}) {
    std::vector<Candidate> candidates;
    if (with_modules) candidates = assess_whole_modules(measure, spots, kExplained * least_excess);
    for (const std::uint32_t range : ranges) {
      const Candidate candidate = assess(range, measure, spots);
      if (candidate.excess >= kExplained * least_excess &&
          !is_hidden_from_stream(range, spots, kExplained * least_excess))
        candidates.push_back(candidate);
    }
    if (candidates.empty()) continue;

    // The range that shows the excess most clearly measures it better than the whole step does.
    const Candidate clearest = std::ranges::max(candidates, {}, [&](const Candidate& one) {
      return one.excess / (one.noise + excess / 100);
    });
    const double needed = kExplained * std::max(clearest.excess, least_excess);
    std::erase_if(candidates, [&](const Candidate& one) { return one.excess < needed; });
    const Candidate innermost = std::ranges::min(
        candidates, {}, [](const Candidate& one) { return std::pair(one.length, -one.self); });
    const bool on_device =
        measure == Measure::kDeviceWork || measure == Measure::kDeviceWithoutCommunication;
    return Culprit{group_->name_of(innermost.range), on_device, to_nanos(innermost.excess),
                   to_nanos(innermost.peers), innermost.has_backward};
  }
  return std::nullopt;
}

}  // namespace stepwatch
