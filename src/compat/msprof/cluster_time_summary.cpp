#include <algorithm>
#include <array>
#include <cctype>
#include <map>
#include <tuple>

#include "base/interval_set.h"
#include "compat/msprof/recipe.h"
#include "compat/msprof/tabulate.h"
#include "model/step_index.h"

namespace stepwatch::msprof {
namespace {

/// The step of a profile that has none.
constexpr StepId kWhole = -1;

struct StepTimes {
  std::optional<Nanos> length;
  StatedBreakdown trace;
  bool has_trace = false;
  Nanos wait = 0;
  Nanos transmit = 0;
  Nanos copying = 0;
  Nanos only_copying = 0;
};

/// The group, the name and the step.
using CollectiveKey = std::tuple<std::string, std::string, StepId>;

struct StepsOfRank {
  std::map<StepId, StepTimes> steps;
  std::vector<std::pair<CollectiveKey, Nanos>> collectives;
};

/// Sorts times into the steps that the window selects.
class StepFinder {
 public:
  StepFinder(const Profile& profile, StepBounds window) : steps_(profile.steps), window_(window) {}

  bool is_selected(StepId step) const { return window_.step.value_or(step) == step; }

  std::optional<StepId> at(std::optional<Nanos> time) const {
    if (!time) return std::nullopt;
    if (steps_.steps().empty()) return kWhole;
    const Step* step = steps_.first_touching(*time);
    return step != nullptr && is_selected(step->id) ? std::optional(step->id) : std::nullopt;
  }

 private:
  StepIndex steps_;
  StepBounds window_;
};

void add_copies(const Operators& all, const StepFinder& finder, StepsOfRank& rank) {
  std::map<StepId, std::vector<Interval>> copies;
  std::map<StepId, std::vector<Interval>> busy;
  for (const Interval& copy : all.copies) {
    if (const auto step = finder.at(copy.start)) copies[*step].push_back(copy);
  }
  const auto add_busy = [&](const auto& operators) {
    for (const auto& one : operators) {
      if (const auto step = finder.at(one.dispatched)) busy[*step].push_back(one.device);
    }
  };
  add_busy(all.compute);
  add_busy(all.communication);
  for (auto& [step, intervals] : copies) {
    StepTimes& times = rank.steps[step];
    for (const Interval& copy : intervals)
      times.copying = saturating_add(times.copying, copy.length());
    const IntervalSet copying(std::move(intervals));
    times.only_copying = copying.length() - copying.overlap(IntervalSet(std::move(busy[step])));
  }
}

StepsOfRank map_times(const Profile& profile, const Batch&, StepBounds window, const Options&,
                      Warnings& warnings) {
  if (profile.stated_breakdowns.empty()) {
    warnings.add(Problem::kNoRecipeData, "no StepTraceTime in an analysis database beside it");
    return {};
  }
  const StepFinder finder(profile, window);
  StepsOfRank rank;
  for (const Step& step : profile.steps) {
    if (finder.is_selected(step.id)) rank.steps[step.id].length = step.host.length();
  }
  for (const StatedBreakdown& trace : profile.stated_breakdowns) {
    const StepId step = trace.step.value_or(kWhole);
    if (!finder.is_selected(step)) continue;
    rank.steps[step].trace = trace;
    rank.steps[step].has_trace = true;
  }
  for (const Operators::CommunicationOperator& one : profile.operators.communication) {
    const auto step = finder.at(one.dispatched);
    if (!step || !one.name || !one.group) continue;
    rank.collectives.emplace_back(
        CollectiveKey(profile.names[*one.group], profile.names[*one.name], *step),
        one.device.length());
  }
  add_copies(profile.operators, finder, rank);
  return rank;
}

void split_waits(std::vector<OfRank<StepsOfRank>>& ranks) {
  const auto communicates = [](const auto& rank) { return !rank.data.collectives.empty(); };
  if (std::ranges::count_if(ranks, communicates) < 2) return;
  std::map<CollectiveKey, Nanos> shortest;
  for (const auto& [rank, data] : ranks) {
    for (const auto& [key, duration] : data.collectives) {
      Nanos& least = shortest.try_emplace(key, duration).first->second;
      least = std::min(least, duration);
    }
  }
  for (auto& [rank, data] : ranks) {
    for (const auto& [key, duration] : data.collectives) {
      StepTimes& times = data.steps[std::get<StepId>(key)];
      times.transmit = saturating_add(times.transmit, shortest[key]);
      times.wait = saturating_add(times.wait, duration - shortest[key]);
    }
  }
}

struct StepOfRank {
  Rank rank = 0;
  StepId step = 0;
  StepTimes times;
};

double microseconds(Nanos time) { return static_cast<double>(time) / 1e3; }

double step_time(const StepTimes& times) {
  const auto& trace = times.trace;
  return times.length ? microseconds(*times.length)
                      : trace.computing + trace.communication_not_overlapped + trace.free;
}

Table times_table(std::vector<StepOfRank> rows) {
  using Trace = StatedBreakdown;
  const auto in_us = [](Nanos StepTimes::* time) {
    return [time](const StepTimes& times) { return microseconds(times.*time); };
  };
  const auto free = [](const StepTimes& times) {
    return times.trace.free - microseconds(times.only_copying);
  };
  return own_table(
      "ClusterTimeSummary", std::move(rows), their_column("rank", &StepOfRank::rank),
      their_column("step", &StepOfRank::step),
      columns_of(&StepOfRank::times, their_column("stepTime", step_time),
                 columns_of(&StepTimes::trace, their_column("computation", &Trace::computing),
                            their_column("communicationNotOverlapComputation",
                                         &Trace::communication_not_overlapped),
                            their_column("communicationOverlapComputation", &Trace::overlapped),
                            their_column("communication", &Trace::communication)),
                 their_column("free", free),
                 their_column("communicationWaitStageTime", in_us(&StepTimes::wait)),
                 their_column("communicationTransmitStageTime", in_us(&StepTimes::transmit)),
                 their_column("memory", in_us(&StepTimes::copying)),
                 their_column("memoryNotOverlapComputationCommunication",
                              in_us(&StepTimes::only_copying))));
}

/// The CSV file has `Step Time(us)` where the database has `stepTime`.
std::string csv_heading(const Column& column) {
  std::string heading;
  for (const char c : column.name) {
    if (std::isupper(c) != 0) heading += ' ';
    heading += heading.empty() ? static_cast<char>(std::toupper(c)) : c;
  }
  return column.type == ColumnType::kReal ? heading + "(us)" : heading;
}

std::vector<StepOfRank> list_steps(std::vector<OfRank<StepsOfRank>> ranks) {
  split_waits(ranks);
  std::ranges::sort(ranks, {}, &OfRank<StepsOfRank>::rank);
  std::vector<StepOfRank> rows;
  for (const auto& [rank, data] : ranks) {
    for (const auto& [step, times] : data.steps) {
      if (times.length || times.has_trace) rows.push_back({rank, step, times});
    }
  }
  return rows;
}

Result reduce_times(std::vector<OfRank<StepsOfRank>> ranks, const Options&, Warnings&) {
  std::vector<StepOfRank> rows = list_steps(std::move(ranks));
  if (rows.empty()) return {};

  ResultTable result = {times_table(std::move(rows)), "cluster_time_summary_{time}.csv"};
  std::ranges::transform(result.table.columns, std::back_inserter(result.csv_headings),
                         csv_heading);
  return {{std::move(result)}};
}

/// Each time of `now` with that of `base` and their difference, for the ranks and steps of both.
Table side_by_side(const Table& now, const Table& base) {
  constexpr std::size_t kKeys = 2;
  const auto key_of = [](std::span<const Cell> row) {
    return std::pair(std::get<std::int64_t>(row[0]), std::get<std::int64_t>(row[1]));
  };
  std::map<std::pair<Rank, StepId>, std::vector<Cell>> before;
  base.for_each_row(
      [&](std::span<const Cell> row) { before[key_of(row)] = {row.begin(), row.end()}; });
  const auto rows = std::make_shared<std::vector<std::vector<Cell>>>();
  now.for_each_row([&](std::span<const Cell> row) {
    const auto old = before.find(key_of(row));
    if (old == before.end()) return;
    std::vector<Cell>& cells = rows->emplace_back(row.begin(), row.begin() + kKeys);
    for (std::size_t i = kKeys; i < row.size(); ++i)
      cells.insert(cells.end(), {row[i], old->second[i],
                                 std::get<double>(row[i]) - std::get<double>(old->second[i])});
  });
  Table table{.name = "ClusterTimeCompareSummary",
              .columns = {now.columns.begin(), now.columns.begin() + kKeys},
              .for_each_row = [rows](const RowSink& sink) { std::ranges::for_each(*rows, sink); },
              .is_empty = rows->empty()};
  for (const Column& time : std::span(now.columns).subspan(kKeys)) {
    for (const char* suffix : {"", "Base", "Diff"}) table.columns.emplace_back(time).name += suffix;
  }
  return table;
}

Result compare_times(std::vector<OfRank<StepsOfRank>> ranks, const Options& options,
                     Warnings& warnings) {
  std::vector<OfRank<StepsOfRank>> base;
  for (const auto& [rank, data] : options.base)
    base.push_back({rank, *static_cast<StepsOfRank*>(data.get())});
  Table table = side_by_side(times_table(list_steps(std::move(ranks))),
                             times_table(list_steps(std::move(base))));
  if (!table.is_empty) return {{{std::move(table), "cluster_time_compare_summary.csv"}}};
  warnings.add(Problem::kNoRecipeData, "the two runs have no step of a rank in common");
  return {};
}

constexpr Parts kTimeParts = {Part::kStatedBreakdowns, Part::kComputeOperators,
                              Part::kCommunicationOperators, Part::kCopies, Part::kDispatchTimes};

}  // namespace

Recipe cluster_time_summary() {
  return make_recipe<map_times, reduce_times>("cluster_time_summary", "ClusterTimeSummary",
                                              kTimeParts);
}

Recipe cluster_time_compare_summary() {
  return make_recipe<map_times, compare_times>("cluster_time_compare_summary",
                                               "ClusterTimeCompareSummary", kTimeParts);
}

}  // namespace stepwatch::msprof
