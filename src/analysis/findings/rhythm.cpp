#include "analysis/findings/rhythm.h"

#include <algorithm>

#include "analysis/ranges/chores.h"

namespace stepwatch {
namespace {

/// Whether the figure is above its usual value in each of the rounds.
bool is_raised(const Scene& scene, std::size_t lane, std::span<const std::size_t> rounds,
               auto figure) {
  const JobRank& rank = scene.timeline.rank(lane);
  std::vector<double> usual;
  std::vector<double> raised;
  for (std::size_t round = 0; round < scene.timeline.rounds(); ++round) {
    if (const StepFigures* step = rank.find_step(scene.timeline.steps()[round]))
      (std::ranges::binary_search(rounds, round) ? raised : usual)
          .push_back(static_cast<double>(figure(*step)));
  }
  return !usual.empty() && !raised.empty() && std::ranges::min(raised) > median(std::move(usual));
}

}  // namespace

bool last_until_now(const Scene& scene, std::span<const std::size_t> rounds) {
  const std::size_t since = scene.timeline.rounds() - rounds.front();
  return rounds.size() > 2 && rounds.back() + 1 + since / 20 >= scene.timeline.rounds() &&
         10 * rounds.size() >= 9 * since;
}

bool are_regular(const Scene& scene, std::span<const std::size_t> rounds) {
  const std::vector<StepId> steps = scene.steps_of(rounds);
  if (steps.size() < 2) return false;
  const auto distance = [&](StepId step) { return clamp_time(step) - clamp_time(steps.front()); };
  const StepId period = distance(steps[1]);
  if (period < 2) return false;
  const auto is_due = [&](std::optional<StepId> step) {
    return distance(step.value_or(0)) % period == 0;
  };
  return std::ranges::all_of(steps, is_due) &&
         std::ranges::count_if(scene.timeline.steps(), is_due) == std::ssize(steps);
}

bool are_planned(const Scene& scene, std::size_t lane, std::span<const std::size_t> rounds,
                 const Finding& finding) {
  if (!scene.timeline.has_steps() || finding.cause == Cause::kGc) return false;
  const JobRank& rank = scene.timeline.rank(lane);
  const std::optional<Culprit>& culprit = finding.culprit;
  const auto occurrences = [&](const StepFigures& step) {
    const auto cell =
        culprit ? rank.find_cell(step.step, scene.index_of(culprit->range)) : std::nullopt;
    return cell ? cell->row.count : 0;
  };
  const bool runs_more = is_raised(scene, lane, rounds, occurrences);
  // Activation checkpointing has such a name too, but is there in every step.
  if (culprit && runs_more && is_chore(culprit->range.name)) return true;
  const bool meets_more =
      is_raised(scene, lane, rounds, [](const StepFigures& step) { return step.collectives; });
  if (rounds.size() == 1) return meets_more;
  if (!are_regular(scene, rounds)) return false;
  if (meets_more || runs_more ||
      is_raised(scene, lane, rounds, [](const StepFigures& step) { return step.compute_tasks; }))
    return true;
  // Two steps are always regular, but rank 0 is the one that writes and logs.
  if (!culprit) return finding.cause != Cause::kDevice && (rounds.size() > 2 || rank.rank == 0);
  return rounds.size() > 3 && !culprit->on_device;
}

}  // namespace stepwatch
