#include "runtime/torch/step_detector.h"

#include <algorithm>

namespace stepwatch::torch {
namespace {

constexpr std::uint64_t kNow = 0;

}  // namespace

bool StepDetector::has_updated(Owner optimizer) const {
  return std::ranges::find(updated_, optimizer) != updated_.end();
}

void StepDetector::begin(std::uint64_t ticks, int boundary) {
  if (!updated_.empty()) expected_.swap(updated_);
  updated_.clear();
  is_open_ = true;
  is_complete_ = was_cleared_ = has_failed_ = false;
  resumed_at_ = 0;
  models_.clear();
  hooks_.on_boundary(ticks, boundary);
}

void StepDetector::note_training() {
  if (!std::exchange(is_training_, true) && steps_served_ > 0) begin(kNow, STEPWATCH_FIRST_STEP);
}

bool StepDetector::look_for_training() {
  if (!is_training_ && !hooks_.live_optimizers().empty()) note_training();
  return is_training_;
}

void StepDetector::before_data() {
  fetches_batches_ = true;
  is_complete_ |= !updated_.empty() || was_cleared_ || (!look_for_training() && !models_.empty());
  before_pass();
  has_new_batch_ = true;
}

void StepDetector::before_pass(Owner model) {
  constexpr std::size_t kMostModels = 64;
  const bool trains = look_for_training();
  is_complete_ |= !trains && std::ranges::count(models_, model) > 0;
  if (is_complete_ || !is_open_) {
    if (!trains && is_open_) {
      ++steps_served_;
      hooks_.on_complete();
    }
    begin(kNow);
  } else if (std::exchange(has_failed_, false) && updated_.empty() && passes_ == passes_applied_) {
    begin(kNow, STEPWATCH_REPEAT_STEP);
  } else if (resumed_at_ == 0) {
    resumed_at_ = stepwatch_ticks();
  }
  if (!trains && model != 0 && models_.size() < kMostModels) models_.push_back(model);
}

void StepDetector::before_receiving() {
  if (is_complete_ && is_training_) begin(kNow);
}

void StepDetector::after_forward() {
  if (!is_training_) updated_at_ = stepwatch_ticks();
}

void StepDetector::after_backward() {
  after_forward();
  ++passes_;
  has_new_batch_ = was_cleared_ = false;
  resumed_at_ = 0;
}

void StepDetector::before_update(Owner optimizer) {
  note_training();
  has_failed_ = false;
  if (!is_open_ || has_updated(optimizer)) begin(kNow);
}

void StepDetector::after_update(Owner optimizer) {
  if (!has_updated(optimizer)) updated_.push_back(optimizer);
  passes_applied_ = passes_;
  if (expected_.empty()) expected_ = hooks_.live_optimizers();
  if (!is_complete_ &&
      std::ranges::all_of(expected_, [&](Owner one) { return has_updated(one); })) {
    is_complete_ = true;
    hooks_.on_complete();
  }
  updated_at_ = stepwatch_ticks();
}

void StepDetector::before_clearing(Owner owner) {
  constexpr std::size_t kMostOwners = 4096;
  note_training();
  if (passes_cleared_.size() > kMostOwners) passes_cleared_.clear();
  // Of several optimizers, one may clear its own between two passes for the others.
  const bool is_excused = !passes_cleared_.contains(owner) && hooks_.live_optimizers().size() > 1;
  const std::uint64_t cleared = std::exchange(passes_cleared_[owner], passes_);
  if (is_excused || passes_ <= std::max(cleared, passes_applied_)) return;
  passes_applied_ = passes_;
  if (fetches_batches_ && !has_new_batch_) {
    // It may go over the same batch again, as in adversarial training. The next fetch will tell.
    was_cleared_ = true;
    updated_at_ = stepwatch_ticks();
    return;
  }
  hooks_.on_complete();
  if (resumed_at_ != 0) return begin(resumed_at_);
  is_complete_ = true;
  updated_at_ = stepwatch_ticks();
}

void StepDetector::finish() {
  const bool has_served = !is_training_ && steps_served_ > 0 && !models_.empty();
  if (is_open_ && (is_complete_ || was_cleared_ || !updated_.empty() || has_served)) {
    hooks_.on_boundary(updated_at_, STEPWATCH_NO_STEP);
  } else if (is_open_) {
    hooks_.on_boundary(kNow, STEPWATCH_ABANDON_STEP);
  }
  forget();
}

void StepDetector::forget() {
  is_open_ = is_complete_ = false;
  updated_.clear();
  models_.clear();
}

}  // namespace stepwatch::torch
