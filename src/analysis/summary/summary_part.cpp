#include "analysis/summary/summary_part.h"

#include <algorithm>
#include <iterator>
#include <tuple>
#include <utility>

#include "analysis/findings/work.h"
#include "analysis/idle/idle_tally.h"
#include "base/wire.h"

namespace stepwatch {
namespace {

constexpr std::size_t kFigures = std::tuple_size_v<decltype(Breakdown::columns())>;

void sum_idle(const JobRank& rank, const NameTable& names, RankSums& sums) {
  std::map<std::uint32_t, Nanos> totals;
  for (const auto& [step, place, time] : rank.by_step.idleness.cells) {
    const StepFigures* figures = rank.find_step(step);
    if (figures != nullptr && has_usual_idle(*figures))
      totals[place] = saturating_add(totals[place], time);
  }
  for (const auto& [place, time] : totals) sums.idle.emplace(names.idle_places[place], time);
  sums.idle_steps = std::ranges::count_if(rank.by_step.steps, has_usual_idle);
}

RankSums sum_steps(JobRank& rank, const NameTable& names) {
  RankSums sums{{.rank = rank.rank,
                 .sources = std::move(rank.sources),
                 .format = rank.origin.format,
                 .host = rank.origin.host,
                 .stage = rank.stage,
                 .open_ranges = std::move(rank.by_step.open_ranges),
                 .memory = std::move(rank.by_step.memory)}};
  RankFacts& facts = sums.facts;
  for (const StepFigures& figures : rank.by_step.steps) {
    facts.step_count += figures.step ? 1 : 0;
    facts.devices = std::max(facts.devices, figures.devices);
    if (&figures == rank.by_step.steps.data()) {
      facts.total = figures.times;
    } else {
      merge_row(facts.total, figures.times);
    }
    (figures.captures_graph ? sums.capturing : sums.usual).add(figures.times);
  }
  sum_idle(rank, names, sums);
  return sums;
}

void add_step_rows(JobRank& rank, std::span<const std::optional<Nanos>> work, RankPart& part) {
  std::vector<StepRow>& rows = part.steps.rows;
  rows.reserve(work.size());
  for (const StepFigures& figures : rank.by_step.steps) {
    if (const auto step = figures.step)
      rows.push_back({*step, figures.start, figures.times, work[rows.size()]});
  }
  part.vitals.rows = std::move(rank.by_step.vitals);
}

void add_range_rows(const JobRank& rank, RankPart& part) {
  part.step_ranges.rows.reserve(rank.by_step.cells.size());
  for (const RangeCell& cell : rank.by_step.cells)
    (cell.row.step ? part.step_ranges.rows : part.outside_steps).push_back(cell.row);
}

std::vector<LengthsOfStep> list_lengths(const Job& job) {
  std::map<StepId, LengthsOfStep> by_step;
  for (const JobRank& rank : job.ranks) {
    auto next = by_step.begin();
    for (const StepFigures& figures : rank.by_step.steps) {
      const auto step = figures.step;
      if (!step) continue;
      const Nanos length = figures.length();
      next = by_step.try_emplace(next, *step, LengthsOfStep{*step});
      (next++)->second.merge({*step, 1, length, length, length, rank.rank, figures.captures_graph});
    }
  }
  std::vector<LengthsOfStep> steps;
  steps.reserve(by_step.size());
  for (const auto& [step, lengths] : by_step) steps.push_back(lengths);
  return steps;
}

template <class Row>
void encode_rows(PartRows<Row>& part) {
  if (part.rows.empty()) return;
  part.first_step = std::optional(part.rows.front().step).value_or(0);
  part.packed = wire::encode(std::exchange(part.rows, {}), wire::Integers::kShort);
}

}  // namespace

void BreakdownSums::add(const Breakdown& times) {
  ++steps;
  figures.resize(kFigures);
  for_each_value(times,
                 [next = figures.begin()](std::string_view, std::optional<Nanos> time) mutable {
                   if (time) *next = {saturating_add(next->first, *time), next->second + 1};
                   ++next;
                 });
}

void BreakdownSums::merge(const BreakdownSums& other) {
  steps += other.steps;
  figures.resize(kFigures);
  for (std::size_t i = 0; i < std::min(kFigures, other.figures.size()); ++i) {
    figures[i] = {saturating_add(figures[i].first, other.figures[i].first),
                  figures[i].second + other.figures[i].second};
  }
}

Breakdown BreakdownSums::mean() const {
  Breakdown mean;
  auto next = figures.begin();
  for_each_column(Breakdown::columns(), [&](const auto& figure) {
    if (next == figures.end()) return;
    if (const auto [sum, count] = *next++; count > 0) mean.*figure.get = sum / count;
  });
  return mean;
}

void RankSums::merge(RankSums later) {
  RankFacts& more = later.facts;
  if (usual.steps + capturing.steps == 0) {
    facts.total = more.total;
  } else if (later.usual.steps + later.capturing.steps > 0) {
    merge_row(facts.total, more.total);
  }
  if (more.stage) facts.stage = more.stage;
  facts.devices = std::max(facts.devices, more.devices);
  facts.step_count += more.step_count;
  std::ranges::move(more.open_ranges, std::back_inserter(facts.open_ranges));
  std::ranges::move(more.memory, std::back_inserter(facts.memory));
  usual.merge(later.usual);
  capturing.merge(later.capturing);
  for (const auto& [place, time] : later.idle) idle[place] = saturating_add(idle[place], time);
  idle_steps += later.idle_steps;
}

SummaryPart make_part(Job job, Verdict verdict, KeptRows rows) {
  SummaryPart part{.run = job.run,
                   .world_size = job.world_size,
                   .verdict = std::move(verdict),
                   .steps = list_lengths(job),
                   .has_later_steps = job.has_later_steps};
  std::vector<std::vector<std::optional<Nanos>>> work;
  if (rows != KeptRows::kNone) work = measure_work(job, part.verdict);
  std::vector<std::optional<std::int64_t>> stages;
  for (const JobRank& rank : job.ranks) stages.push_back(rank.stage);
  part.communication = tally_communication(job.communication(), job.matching, stages);
  part.totals = std::move(job.totals);
  job.matching = {};
  part.ranks.reserve(job.ranks.size());
  for (JobRank& rank : job.ranks) {
    RankPart& own = part.ranks.emplace_back(RankPart{sum_steps(rank, job.name_table)});
    if (rows != KeptRows::kNone) add_step_rows(rank, work[job.index_of(rank)], own);
    if (rows == KeptRows::kAll) add_range_rows(rank, own);
    if (job.disk != nullptr) encode_rows(own.step_ranges);
    std::ranges::move(rank.by_step.recoveries, std::back_inserter(part.recoveries));
    rank.by_step = {};
  }
  return part;
}

void pack_rows(SummaryPart& part) {
  for (RankPart& rank : part.ranks) {
    encode_rows(rank.steps);
    encode_rows(rank.vitals);
    encode_rows(rank.step_ranges);
  }
}

bool is_sound_part(const SummaryPart& part) {
  const auto has_name = [&](const StepRangeRow& row) {
    return row.range < part.totals.ranges.size();
  };
  return std::ranges::all_of(part.ranks, [&](const RankPart& rank) {
    return !rank.sums.facts.sources.empty() && rank.step_ranges.rows.empty() &&
           std::ranges::all_of(rank.outside_steps, has_name);
  });
}

}  // namespace stepwatch
