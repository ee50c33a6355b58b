#include "analysis/findings/causes.h"

#include <algorithm>
#include <map>

#include "analysis/ranges/chores.h"
#include "base/text.h"

namespace stepwatch {
namespace {

constexpr double kMostOfIt = 0.7;
constexpr double kLittleOfIt = 0.3;
constexpr double kBeyondNoise = 1.03;
constexpr std::size_t kPeersAsked = 32;

std::optional<std::int64_t> typical(std::span<const Vitals> all,
                                    std::optional<std::int64_t> Vitals::* figure) {
  std::vector<double> known;
  for (const Vitals& one : all) {
    if (const auto value = one.*figure) known.push_back(static_cast<double>(*value));
  }
  if (known.empty()) return std::nullopt;
  return to_nanos(trimmed_mean(std::move(known)));
}

Vitals typical(std::span<const Vitals> all) {
  Vitals usual;
  for (const auto figure :
       {&Vitals::cpu, &Vitals::run_queue, &Vitals::input, &Vitals::megahertz, &Vitals::celsius})
    usual.*figure = typical(all, figure);
  std::map<std::optional<std::int64_t>, std::size_t> counts;
  for (const Vitals& one : all) ++counts[one.throttles];
  if (!counts.empty())
    usual.throttles =
        std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
  return usual;
}

/// 0 unless both are known.
double quotient(std::optional<std::int64_t> a, std::optional<std::int64_t> b) {
  return a && b && *b > 0 ? static_cast<double>(*a) / static_cast<double>(*b) : 0;
}

double delay_of(const Finding& finding) {
  return std::max(1.0, static_cast<double>(finding.time - finding.usual));
}

double extra_share_of(const Finding& finding) {
  return delay_of(finding) / std::max(1.0, static_cast<double>(finding.usual));
}

/// Work grows at most with the square of an input's size, as in attention.
bool has_larger_inputs(const Finding& finding) {
  const double ratio = quotient(finding.vitals.own.input, finding.vitals.usual.input);
  return ratio >= kBeyondNoise && ratio * ratio >= 1 + extra_share_of(finding);
}

/// A device that idles for its host lowers its clock too, but then gives no reason.
bool is_held_back(const Finding& finding) {
  const auto& [own, usual] = finding.vitals;
  return own.throttles.value_or(0) > 0 &&
         quotient(usual.megahertz, own.megahertz) >=
             std::max(kBeyondNoise, 1 + extra_share_of(finding) / 2);
}

}  // namespace

bool may_be_unlucky(const Finding& finding) {
  constexpr double kSmallShare = 0.15;
  return extra_share_of(finding) < kSmallShare &&
         delay_of(finding) < 2 * static_cast<double>(finding.vitals.usual.run_queue.value_or(0));
}

bool is_overloaded(double ratio, double extra) {
  // The load of an expert can be most of a rank's work, and show in only some of its messages.
  constexpr double kPlainlyMore = 0.5;
  return ratio >= std::max(kBeyondNoise, 1 + std::min(extra / 2, kPlainlyMore));
}

VitalsAgainstPeers Causes::compare_vitals(std::span<const RankStep> spots) const {
  std::vector<Vitals> own;
  std::vector<Vitals> others;
  for (const RankStep spot : spots) {
    if (group_->peer(spot.peer).by_step.vitals.empty()) return {};
    own.push_back(group_->peer(spot.peer).vitals_of(group_->step_at(spot)));
    for (std::size_t peer = 0, asked = 0; peer < group_->size() && asked < kPeersAsked; ++peer) {
      if ((*is_suspect_)[peer] || peer == spot.peer) continue;
      ++asked;
      others.push_back(group_->peer(peer).vitals_of(group_->step_at({peer, spot.step})));
    }
  }
  return {typical(own), typical(others)};
}

void Causes::explain(Finding& finding, std::span<const RankStep> spots) {
  finding.vitals = compare_vitals(spots);
  finding.cause = find_cause(finding, spots);
}

std::optional<Cause> Causes::find_cause(Finding& finding, std::span<const RankStep> spots) {
  const auto& [own, usual] = finding.vitals;
  const double extra = extra_share_of(finding);
  if (own.run_queue && usual.run_queue &&
      static_cast<double>(*own.run_queue - *usual.run_queue) > kMostOfIt * delay_of(finding) &&
      quotient(own.cpu, usual.cpu) < 1 + extra / 2)
    return Cause::kCpuStarved;
  const std::string range = finding.culprit && finding.culprit->range.domain != kModuleDomain
                                ? ascii_lowercase(finding.culprit->range.name)
                                : "";
  if (range == "gc" || contains(range, "garbage")) return Cause::kGc;
  if (is_input_range(range)) return Cause::kInput;
  if (has_larger_inputs(finding) && !is_held_back(finding)) return Cause::kMoreWork;
  if (!group_->has_steps()) return std::nullopt;
  if (!group_->figures(spots.front())->times.compute) return find_on_stream(finding, spots);
  if (!compute_) compute_.emplace(group_->compute_times(), *is_suspect_);
  const double on_device = trimmed_mean(compute_->at(spots)) / delay_of(finding);
  if (on_device > kMostOfIt) return Cause::kDevice;
  return on_device < kLittleOfIt ? std::optional(Cause::kHostCode) : std::nullopt;
}

/// A stream also takes longer when its host is late, so it is the device only where the host is
/// not. The reverse proves nothing, since a slow device holds up its host once the queue is full.
std::optional<Cause> Causes::find_on_stream(Finding& finding, std::span<const RankStep> spots) {
  double on_stream = 0;
  double on_host = 0;
  const bool is_timed = group_->waits_on_stream(spots.front());
  for (const std::uint32_t range :
       is_timed ? group_->ranges_over(0, spots) : std::vector<std::uint32_t>()) {
    const auto& [domain, name] = group_->name_of(range);
    if (domain != "default" || !is_any_of(name, {"forward", "backward", "optimizer"})) continue;
    on_stream += trimmed_mean(ranges_->of(range, Measure::kDeviceWithoutCommunication).at(spots));
    on_host += trimmed_mean(ranges_->of(range, Measure::kHostWithoutCommunication).at(spots));
  }
  const bool is_in_phases = on_stream > kMostOfIt * delay_of(finding);
  const bool is_host_late = on_host > kLittleOfIt * delay_of(finding);
  if (!is_held_back(finding) && (is_host_late || !is_in_phases)) return std::nullopt;
  finding.is_in_all_phases = is_in_phases && !finding.culprit;
  return Cause::kDevice;
}

}  // namespace stepwatch
