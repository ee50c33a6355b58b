#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "analysis/findings/joined_verdict.h"
#include "analysis/summary/joined_names.h"
#include "analysis/summary/summary_part.h"
#include "base/pattern.h"
#include "base/spill_file.h"

namespace stepwatch {

/// Which names a report lists. It hides rows, and never changes a figure or the verdict.
struct NameFilter {
  std::vector<std::string> domains;
  Patterns names;

  bool admits(std::string_view name) const { return names.empty() || names.found_in(name); }
  bool admits(const QualifiedName& name) const;
};

/// Puts the parts of a run together. Rows that come packed are kept on disk.
class Summariser {
 public:
  /// In the order of their steps. Throws Error if the disk is full.
  void add(SummaryPart part);
  void warn(Warnings& warnings) const { names_.warn(warnings); }
  /// The report's warnings are left to the caller.
  Report finish(const NameFilter& filter) &&;

 private:
  /// Where in the report each range is listed, if it is. That is known only in the end.
  using Places = std::vector<std::optional<std::uint32_t>>;

  struct RankSoFar {
    RankSums sums;
    RankReport report;
    std::map<std::uint32_t, StepRangeRow> outside_steps;
    /// Those of a part that was not packed.
    std::vector<StepRangeRow> step_ranges;
  };

  /// Unless it `needs_disk`, rows for which the disk has no room stay in memory.
  void add_rank(RankPart part, const std::shared_ptr<const std::vector<std::uint32_t>>& numbers,
                bool needs_disk);
  template <class Row>
  void spill(PartRows<Row> part, StepRows<Row>& rows, bool needs_disk, const auto& after_loading);
  void list_ranges(const NameFilter& filter, Report& report);
  RankReport finish_rank(RankSoFar rank, const NameFilter& filter) const;

  Report report_;
  JoinedVerdict verdict_;
  JoinedNames names_;
  CommunicationTally communication_;
  std::map<Rank, RankSoFar> ranks_;
  std::shared_ptr<Places> places_ = std::make_shared<Places>();
  std::shared_ptr<SpillFile> disk_ = std::make_shared<SpillFile>();
};

/// All rows of a job that is whole. `verdict` is its own.
Report summarise(Job job, Verdict verdict, const NameFilter& filter);

}  // namespace stepwatch
