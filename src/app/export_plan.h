#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "analysis/comm/clocks.h"
#include "app/export.h"
#include "app/loader.h"

namespace stepwatch::app {

/// Reads the input twice: first to check it and to learn its ranks and times, and then to hand on
/// one profile after another.
class ExportPlan {
 public:
  /// Throws Error if the files are of several runs or hold nothing that was asked for.
  ExportPlan(const ExportOptions& options, Warnings& warnings);

  const Selection& steps() const { return steps_; }

  /// Can be called once.
  std::vector<ClockOffset> align_clocks();
  /// When the first event of any rank begins, with each clock set back by its offset.
  Nanos find_start(const std::vector<ClockOffset>& clocks) const;

  /// By rank and then time, with the selected steps only and their pairs of marks as ranges.
  void for_each_profile(const std::function<void(Profile&, Rank)>& visit) const;

 private:
  struct Outline {
    CollectiveTimes collectives;
    std::vector<StepId> steps;
    /// By the host's clock. Empty if nothing is selected.
    std::optional<Nanos> start;
  };

  void prepare(Profile& profile, Warnings& warnings) const;
  Outline outline(Profile profile, Warnings& warnings) const;

  Selection steps_;
  LoadOptions load_;
  Loader loader_;
  std::vector<Loaded<Outline>> loaded_;
};

/// By rank, how far its clock is ahead. One that could not be aligned counts as right.
std::map<Rank, Nanos> leads_of(const std::vector<ClockOffset>& clocks);

}  // namespace stepwatch::app
