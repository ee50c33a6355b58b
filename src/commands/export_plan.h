#pragma once

#include <functional>
#include <map>
#include <memory>
#include <vector>

#include "analysis/comm/clock_offset.h"
#include "commands/common.h"
#include "export/outline.h"

namespace stepwatch::commands {

/// An export reads its input twice: first for the outlines, from which this is made, and then to
/// write one profile after another.
class ExportPlan {
 public:
  using RankSink = std::function<std::unique_ptr<EventSink>(Profile&, Rank)>;

  /// `sources` are what the captures refer to.
  ExportPlan(std::vector<Digested<Outline>> outlines,
             std::shared_ptr<const std::vector<Source>> sources, ReadOptions reading,
             Selection steps);

  const Selection& steps() const { return steps_; }

  /// Can be called once.
  std::vector<ClockOffset> align_clocks();
  /// By rank, when the first event of any rank begins, by that rank's clock. A clock that could not
  /// be aligned counts as right.
  std::map<Rank, Nanos> find_zeros(const std::vector<ClockOffset>& clocks) const;

  /// By rank and then time, with the selected steps only.
  void read_again(const RankSink& sink) const;

 private:
  std::vector<Digested<Outline>> outlines_;
  std::shared_ptr<const std::vector<Source>> sources_;
  ReadOptions reading_;
  Selection steps_;
};

}  // namespace stepwatch::commands
