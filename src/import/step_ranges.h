#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/pattern.h"
#include "model/profile.h"

namespace stepwatch {

/// Whether vLLM or SGLang gives this name to one pass of its model.
bool is_server_step(std::string_view name);

/// Picks the ranges that are steps, from any number of batches.
class StepRanges {
 public:
  /// Without an expression, those of a server.
  StepRanges(Profile& profile, Patterns chosen) : profile_(&profile), chosen_(std::move(chosen)) {}

  void add(std::span<const Range> ranges);

  /// One that begins inside another is part of that. They count from 1, unless their names count
  /// them, as `iteration 17` and `iteration 18` do.
  std::vector<Step> finish();

 private:
  bool is_step(NameId name);

  Profile* profile_;
  Patterns chosen_;
  /// By name.
  std::vector<std::optional<bool>> answers_;
  std::vector<Range> found_;
};

}  // namespace stepwatch
