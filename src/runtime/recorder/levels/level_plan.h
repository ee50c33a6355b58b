#pragma once

#include <cstdint>
#include <optional>

#include "format/control.h"

namespace stepwatch::recorder {

using control::Level;

/// The level that a process has been asked for, now and over its next steps.
class LevelPlan {
 public:
  explicit LevelPlan(Level level = Level::kRanges) : lasting_(level) {}

  Level now() const { return temporary_ && temporary_->is_open ? temporary_->level : lasting_; }
  Level lasting() const { return lasting_; }
  bool counts_steps() const { return temporary_.has_value(); }

  /// A temporary level waits for the next step, so that the steps in it are whole.
  void follow(const control::Request& request) {
    if (request.steps > 0) {
      temporary_ = TemporaryLevel{request.level, request.steps};
    } else {
      *this = LevelPlan(request.level);
    }
  }

  /// At the end of a step, which may also begin another.
  void pass_boundary(bool begins_step) {
    if (!temporary_) return;
    if (temporary_->steps_left == 0) {
      temporary_.reset();
    } else if (begins_step) {
      temporary_->is_open = true;
      --temporary_->steps_left;
    }
  }

 private:
  struct TemporaryLevel {
    Level level;
    std::int64_t steps_left;
    bool is_open = false;
  };

  Level lasting_;
  std::optional<TemporaryLevel> temporary_;
};

}  // namespace stepwatch::recorder
