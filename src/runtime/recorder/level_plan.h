#pragma once

#include <cstdint>
#include <optional>

#include "format/control.h"

namespace stepwatch::record {

using control::Level;

/// The level that a process has been asked for, now and over its next steps.
class LevelPlan {
 public:
  explicit LevelPlan(Level level = Level::kRanges) : lasting_(level) {}

  Level now() const { return window_ && window_->is_open ? window_->level : lasting_; }
  Level lasting() const { return lasting_; }
  bool counts_steps() const { return window_.has_value(); }

  /// A window waits for the next step, so that the steps in it are whole.
  void follow(const control::Request& request) {
    if (request.steps > 0) {
      window_ = Window{request.level, request.steps};
    } else {
      *this = LevelPlan(request.level);
    }
  }

  /// At the end of a step, which may also begin another.
  void pass_boundary(bool begins_step) {
    if (!window_) return;
    if (window_->steps_left == 0) {
      window_.reset();
    } else if (begins_step) {
      window_->is_open = true;
      --window_->steps_left;
    }
  }

 private:
  struct Window {
    Level level;
    std::int64_t steps_left;
    bool is_open = false;
  };

  Level lasting_;
  std::optional<Window> window_;
};

}  // namespace stepwatch::record
