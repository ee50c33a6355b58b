#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/comm/comm_tally.h"
#include "analysis/job/job.h"
#include "analysis/summary/report.h"

namespace stepwatch {

/// Which rows for each step of each rank a report has. They are nearly all of its size.
enum class KeptRows : std::uint8_t { kNone, kOfSteps, kAll };

/// Rows in the order of their steps, either as they are or encoded.
template <class Row>
struct PartRows {
  std::vector<Row> rows;
  StepId first_step = 0;
  std::string packed;
};

/// For the mean of each figure of a Breakdown, over the steps in which it is known.
struct BreakdownSums {
  std::int64_t steps = 0;
  /// The sum and the count, by column.
  std::vector<std::pair<Nanos, std::int64_t>> figures;

  void add(const Breakdown& times);
  void merge(const BreakdownSums& other);
  Breakdown mean() const;
};

/// What adds up over a rank's stretches.
struct RankSums {
  RankFacts facts;
  /// Of the steps that capture no graph, and of those that do.
  BreakdownSums usual;
  BreakdownSums capturing;
  std::map<IdlePlace, Nanos> idle;
  std::int64_t idle_steps = 0;

  /// `later` is of the next stretch.
  void merge(RankSums later);
};

struct RankPart {
  RankSums sums;
  PartRows<StepRow> steps;
  PartRows<StepVitals> vitals;
  // Their ranges are indices into the part's totals.
  PartRows<StepRangeRow> step_ranges;
  std::vector<StepRangeRow> outside_steps;
};

/// All that a report needs of a Job, which may be one stretch of a long run. wire.h can encode it.
struct SummaryPart {
  std::optional<RunLabel> run;
  std::optional<std::int64_t> world_size;
  Verdict verdict;
  NameTotals totals;
  CommunicationTally communication;
  std::vector<LengthsOfStep> steps;
  std::vector<Recovery> recoveries;
  std::vector<RankPart> ranks;
  /// Another part follows, so that rows would pile up if they stayed in memory.
  bool has_later_steps = false;
};

/// `verdict` is that of the job.
SummaryPart make_part(Job job, Verdict verdict, KeptRows rows);

/// Encodes the rows of its steps, which then take a tenth of the room.
void pack_rows(SummaryPart& part);

/// For one that came from another process. It leaves the totals to digest_check.h.
bool is_sound_part(const SummaryPart& part);

}  // namespace stepwatch
