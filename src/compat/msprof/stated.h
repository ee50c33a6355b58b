#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "compat/msprof/recipe.h"

/// What the recipes share that put the profiler's own sums of all ranks together.
namespace stepwatch::msprof {

constexpr std::string_view kTotal = "Total Op Info";
constexpr Parts kStatedParts = {Part::kStatedCommunication, Part::kSums};

/// The number by which Ascend's tools refer to a group.
std::string group_digest(std::string_view name);

/// `(0,2)`.
std::string rank_set(const std::vector<Rank>& ranks);

/// `step13`, or `step` in a profile without steps.
std::string step_label(std::optional<StepId> step);

/// Rounded to four decimals, and 0 if `whole` is.
double rounded_ratio(double part, double whole);

/// The names and groups of `all`, and of the given lists the rows of the step that was asked for.
template <class... Rows>
StatedCommunication select_stated(const StatedCommunication& all, StepBounds window,
                                  std::vector<Rows> StatedCommunication::*... lists) {
  StatedCommunication some{.groups = all.groups};
  for (std::uint32_t id = 0; id < all.names.size(); ++id) some.names.intern(all.names[NameId{id}]);
  const auto copy = [&](auto list) {
    for (const auto& row : all.*list) {
      if (window.includes_step(row.subject.step)) (some.*list).push_back(row);
    }
  };
  (copy(lists), ...);
  return some;
}

}  // namespace stepwatch::msprof
