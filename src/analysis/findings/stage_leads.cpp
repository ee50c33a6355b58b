#include "analysis/findings/stage_leads.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>

#include "analysis/findings/culprit.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

constexpr double kLeastRatio = 1.05;
/// Stages within this of the heaviest are named with it.
constexpr double kAsHeavy = 1.03;
constexpr double kLeastErrors = 3;

struct StageLoad {
  std::int64_t number = 0;
  Lanes lanes;
  /// By round, the mean over its ranks.
  std::vector<double> work;
  double load = 0;
};

std::vector<StageLoad> measure_stages(const Scene& scene, std::span<const Relief> reliefs,
                                      bool are_stages) {
  PeerTimes work = scene.work;
  for (const Relief& relief : reliefs) {
    for (const auto& [round, amount] : relief.amounts) work[relief.lane][round] -= amount;
  }
  std::map<std::int64_t, StageLoad> by_number;
  for (const std::size_t lane : scene.all_lanes()) {
    const auto number = are_stages ? scene.timeline.rank(lane).stage
                                   : std::optional<std::int64_t>(scene.group_of[lane]);
    if (number) by_number[*number].lanes.push_back(lane);
  }
  std::vector<StageLoad> stages;
  for (auto& [number, stage] : by_number) {
    std::vector<double> known;
    for (const std::size_t round : scene.all_rounds()) {
      std::vector<double> times;
      for (const std::size_t lane : stage.lanes) {
        if (!std::isnan(work[lane][round])) times.push_back(work[lane][round]);
      }
      stage.work.push_back(times.empty() ? kUnknown : known.emplace_back(mean(times)));
    }
    stage.number = number;
    stage.load = trimmed_mean(std::move(known));
    if (stage.load > 0) stages.push_back(std::move(stage));
  }
  sort_rows(stages, std::greater{}, &StageLoad::load);
  return stages;
}

double median_load(std::span<const StageLoad> stages) {
  std::vector<double> loads;
  for (const StageLoad& stage : stages) loads.push_back(stage.load);
  return median(std::move(loads));
}

/// How many of the first stages stand out together. `stages` has the heaviest first.
std::size_t count_heavy(std::span<const StageLoad> stages) {
  for (std::size_t count = 1; count < stages.size(); ++count) {
    const double lightest = stages[count - 1].load;
    if (stages[count].load * kAsHeavy < stages.front().load &&
        lightest >= kLeastRatio * median_load(stages.subspan(count)))
      return count;
  }
  return 0;
}

/// Whether they work longer in most rounds, and beyond the noise.
bool stand_out(std::span<const StageLoad> stages, std::size_t heavy) {
  PeerTimes work;
  std::vector<bool> is_heavy;
  for (const StageLoad& stage : stages) {
    is_heavy.push_back(work.size() < heavy);
    work.push_back(stage.work);
  }
  const Excess excess(std::move(work), is_heavy);
  const double more = stages.front().load - median_load(stages.subspan(heavy));
  const std::vector<double> by_round = excess.of(0);
  return more >= kLeastErrors * excess.error(0) && !by_round.empty() &&
         median(by_round) >= more / 2;
}

Finding describe_stages(const Scene& scene, std::span<const StageLoad> stages, std::size_t heavy) {
  constexpr std::size_t kEnoughRanks = 4;
  Lanes sample;
  Lanes lanes;
  std::vector<bool> is_suspect;
  std::vector<std::int64_t> numbers;
  for (const StageLoad& stage : stages) {
    const std::size_t count = std::min(stage.lanes.size(), kEnoughRanks);
    const bool is_heavy = numbers.size() < heavy;
    sample.insert(sample.end(), stage.lanes.begin(),
                  stage.lanes.begin() + static_cast<std::ptrdiff_t>(count));
    is_suspect.insert(is_suspect.end(), count, is_heavy);
    if (!is_heavy) continue;
    numbers.push_back(stage.number);
    lanes.insert(lanes.end(), stage.lanes.begin(), stage.lanes.end());
  }
  const PeerGroup group = scene.compare(sample);
  std::vector<RankStep> spots;
  for (std::size_t peer = 0; peer < sample.size(); ++peer) {
    if (is_suspect[peer]) std::ranges::copy(group.spots_of(peer), std::back_inserter(spots));
  }
  Finding finding = scene.about(Finding::Kind::kSlowStage, lanes);
  std::ranges::sort(numbers);
  finding.stages = std::move(numbers);
  if (!spots.empty()) finding.culprit = RangeExcesses(group, is_suspect).find_culprit(spots);
  // Each stage waits in other places.
  if (!spots.empty() && scene.may_be_a_wait(finding.culprit, group, spots.front()))
    finding.culprit.reset();
  finding.steps = scene.steps_of(scene.all_rounds());
  finding.peer_count = std::ssize(stages.subspan(heavy));
  const auto is_elsewhere = [&](const JobRank& rank) { return rank.origin.host != finding.host; };
  finding.is_ambiguous =
      lanes.size() == 1 ||
      (!finding.host.empty() && std::ranges::any_of(scene.timeline.job().ranks, is_elsewhere));
  return finding;
}

}  // namespace

std::optional<StageLeads> find_stage_leads(const Scene& scene, std::span<const Relief> reliefs) {
  StageLeads found{std::ranges::any_of(
      scene.all_lanes(), [&](std::size_t lane) { return scene.timeline.rank(lane).stage > 0; })};
  const std::vector<StageLoad> stages = measure_stages(scene, reliefs, found.are_stages);
  if (stages.size() < 2) return std::nullopt;
  const std::size_t heavy = count_heavy(stages);
  const double others = median_load(std::span(stages).subspan(heavy));
  double even = 0;
  for (const StageLoad& stage : stages) even += stage.load / static_cast<double>(stages.size());

  std::vector<double> spread(scene.timeline.lanes(), 1);
  std::vector<double> cut = spread;
  for (const StageLoad& stage : stages) {
    for (const std::size_t lane : stage.lanes) {
      spread[lane] = even / stage.load;
      cut[lane] = std::min(1.0, others / stage.load);
    }
  }
  found.spread = scale_stages(scene, std::move(spread));
  found.cut = scale_stages(scene, std::move(cut));
  if (heavy == 0 || !stand_out(stages, heavy)) return found;
  Finding finding = describe_stages(scene, stages, heavy);
  finding.time = to_nanos(median_load(std::span(stages).first(heavy)));
  finding.usual = to_nanos(others);
  found.lead = {{std::move(finding)}, found.are_stages ? found.spread : found.cut};
  return found;
}

}  // namespace stepwatch
