#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/comm/absent_rank.h"
#include "analysis/comm/matching.h"
#include "analysis/job/digest.h"
#include "base/run_label.h"

/// A Job is a whole run, small enough to hold, and the analyses beside this folder are functions of
/// it.
///
/// Each capture is reduced to a Digest while it is read (digest.h): figures for each step and name,
/// and one entry for each collective. A sum for each step would be smaller, but collectives
/// overlap, as on gloo's worker threads, and the wait is their union. All figures are integers, so
/// digests merge to the same bytes in any order. Here they are put together, rank by rank and under
/// one table of names, and waits.h then matches the collectives across ranks.
///
/// No clock is assumed to agree with another, and any rank may be missing. Floating point is used
/// only after this, and in a fixed order, so results never depend on `--jobs`.
namespace stepwatch {

/// One capture window of one rank.
struct CaptureDigest {
  Rank rank = 0;
  std::string source;
  Origin origin;
  NameTable name_table;
  RankSteps by_step;
};

/// A rank's windows put together. Its steps and cells are in order, and use the job's name_table.
struct JobRank {
  Rank rank = 0;
  std::vector<std::string> sources;
  Origin origin;
  RankSteps by_step;
  /// Its place in a pipeline, once the waits have been measured.
  std::optional<std::int64_t> stage;
  /// It stands in for a stage that is unknown.
  std::int64_t depth = 0;

  /// Where the cells of each of its steps lie among all.
  std::vector<std::pair<std::uint32_t, std::uint32_t>> cells_of_steps;

  RangeCells::Span cells_in(std::optional<StepId> step) const;
  // These give nothing where the rank has none.
  const StepFigures* find_step(std::optional<StepId> step) const;
  std::optional<RangeCell> find_cell(std::optional<StepId> step, std::uint32_t range) const;
  Vitals vitals_of(std::optional<StepId> step) const;
  std::span<const Lull> lulls_in(const StepFigures& step) const;
};

/// The digests of a run, merged: what `summary` and `compare` ask their questions of.
struct Job {
  /// Of recordings.
  std::optional<RunLabel> run;
  std::optional<std::int64_t> world_size;
  NameTotals totals;
  /// Ranges are in name order.
  NameTable name_table;
  std::vector<DeclaredGroup> groups;
  std::vector<JobRank> ranks;
  /// Where its longest lists are kept, if it is large. Two threads may not then read one rank.
  std::shared_ptr<SpillFile> disk;
  // Of a stretch of a long run, whose first step is then no warm-up, and whose last no stub.
  bool has_earlier_steps = false;
  bool has_later_steps = false;
  // These are known once the waits have been measured.
  Matching matching;
  /// The most awaited first.
  std::vector<AbsentRank> absent_ranks;

  /// A view, for matching and for reading its result.
  Communication communication() const;
  std::size_t index_of(const JobRank& rank) const { return &rank - ranks.data(); }
  /// One for each of its collectives.
  const Outcomes& outcomes_of(const JobRank& rank) const {
    return matching.outcomes[index_of(rank)];
  }
};

/// The windows of each rank must be in time order.
Job assemble_job(NameTotals totals, std::vector<CaptureDigest> windows, Warnings& warnings,
                 std::shared_ptr<SpillFile> disk = nullptr);

struct StepChoice {
  std::vector<StepId> regular;
  std::vector<StepId> warm_up;
  std::vector<StepId> stubs;

  std::vector<StepId> skipped() const;
};

/// Sorts the steps that at least `least_ranks` ranks have into regular ones, the long ones with
/// which a capture window can begin, and the very short ones at either end of it.
StepChoice choose_steps(const Job& job, std::size_t least_ranks);

}  // namespace stepwatch
