#include "analysis/watch/step_counter.h"

#include <algorithm>
#include <cstdlib>

namespace stepwatch {
namespace {

constexpr std::size_t kLandmarks = 8;

bool repeats_number(std::span<const Step> steps, std::size_t place) {
  return place > 0 && steps[place].id == steps[place - 1].id;
}

/// Gives the step at `place` this count, and the others theirs from there.
void count_from(std::span<Step> steps, std::size_t place, StepId count) {
  std::vector<StepId> counts(steps.size());
  for (std::size_t i = 1; i < steps.size(); ++i) {
    counts[i] = saturating_add(
        counts[i - 1], std::max<StepId>(1, clamp_time(steps[i].id) - clamp_time(steps[i - 1].id)));
  }
  for (std::size_t i = 0; i < steps.size(); ++i)
    steps[i].id = clamp_time(saturating_add(count, counts[i] - counts[place]));
}

}  // namespace

bool StepCounter::follow(std::span<Step> steps) const {
  // A number can come in every epoch, and then the time tells which is meant.
  const Landmark* nearest = nullptr;
  std::size_t place = 0;
  const auto distance = [&](const Landmark& landmark, std::size_t i) {
    return std::abs(landmark.start / 2 - steps[i].host.start / 2);
  };
  for (const Landmark& landmark : landmarks_) {
    for (std::size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].id != landmark.number || repeats_number(steps, i) != landmark.is_repeat ||
          (nearest != nullptr && distance(*nearest, place) < distance(landmark, i)))
        continue;
      nearest = &landmark;
      place = i;
    }
  }
  if (nearest != nullptr) count_from(steps, place, nearest->count);
  return nearest != nullptr;
}

void StepCounter::lead(std::span<Step> steps) {
  if (steps.empty()) return;
  std::vector<Landmark> marks;
  for (std::size_t i = 0; i < steps.size(); ++i)
    marks.push_back({steps[i].id, repeats_number(steps, i), steps[i].host.start});
  // A quick job can get further than a window between two looks.
  const bool overlaps = !landmarks_.empty() && landmarks_.back().start > steps.front().host.start;
  if (!overlaps || !follow(steps)) {
    StepId first = saturating_add(steps.front().id, lead_);
    if (!landmarks_.empty() && landmarks_.back().number >= steps.back().id)
      first = std::max(first, landmarks_.back().count + 1);
    count_from(steps, 0, first);
  }
  for (std::size_t i = 0; i < steps.size(); ++i) marks[i].count = steps[i].id;
  const auto lead_of = [](const Landmark& mark) { return mark.count - clamp_time(mark.number); };
  if (const StepId lead = lead_of(marks.back()); lead != lead_) {
    lead_ = lead;
    rising_since_ = std::ranges::find(marks, lead, lead_of)->count;
  }
  const std::span latest = std::span(marks).last(std::min(kLandmarks, marks.size()));
  landmarks_.assign(latest.begin(), latest.end());
}

void StepCounter::restore(std::vector<StepId>& counts) const {
  if (counts.empty() || counts.front() < rising_since_) return;
  for (StepId& count : counts) count -= lead_;
}

}  // namespace stepwatch
