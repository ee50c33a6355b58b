#include "runtime/torch/step_detector.h"

#include <algorithm>

#include "stepwatch/stepwatch.h"

namespace stepwatch::torch {
namespace {

constexpr std::uint64_t kNow = 0;

}  // namespace

bool StepDetector::has_updated(Owner optimizer) const {
  return std::ranges::find(updated_, optimizer) != updated_.end();
}

void StepDetector::begin(std::uint64_t ticks) {
  if (!updated_.empty()) expected_.swap(updated_);
  updated_.clear();
  is_open_ = true;
  is_complete_ = was_cleared_ = false;
  resumed_at_ = 0;
  hooks_.on_boundary(ticks, STEPWATCH_NEXT_STEP);
}

void StepDetector::before_data() {
  fetches_batches_ = true;
  is_complete_ |= !updated_.empty() || was_cleared_;
  before_pass();
  has_new_batch_ = true;
}

void StepDetector::before_pass() {
  if (is_complete_ || !is_open_) return begin(kNow);
  if (resumed_at_ == 0) resumed_at_ = stepwatch_ticks();
}

void StepDetector::after_backward() {
  ++passes_;
  has_new_batch_ = was_cleared_ = false;
  resumed_at_ = 0;
}

void StepDetector::before_update(Owner optimizer) {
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
  if (is_open_ && (is_complete_ || was_cleared_ || !updated_.empty())) {
    hooks_.on_boundary(updated_at_, STEPWATCH_NO_STEP);
  } else if (is_open_) {
    hooks_.on_boundary(kNow, STEPWATCH_ABANDON_STEP);
  }
  forget();
}

void StepDetector::forget() {
  is_open_ = is_complete_ = false;
  updated_.clear();
}

}  // namespace stepwatch::torch
