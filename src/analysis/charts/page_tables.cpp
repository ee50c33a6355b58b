#include "analysis/charts/page_tables.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <utility>

#include "analysis/compare/comparison_text.h"
#include "analysis/summary/step_text.h"
#include "analysis/summary/summary_text.h"
#include "base/text.h"
#include "output/html.h"
#include "output/text/terminal.h"
#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

using Row = std::vector<Cell>;

constexpr std::size_t kMostStatements = 5;

Table only(Table table, std::initializer_list<std::string_view> names) {
  return select_columns(std::move(table),
                        [&](const Column& one) { return is_any_of(one.flat_name(), names); });
}

Table statements_table(std::vector<Statement> statements) {
  const auto generate = [statements = std::move(statements)](const auto& emit) {
    for (const Statement& statement : statements) emit(statement);
  };
  return for_page(
      generated_table<Statement>("statements", "A sentence of the verdict.", generate,
                                 column("claim", &Statement::claim, "The sentence."),
                                 column("evidence", &Statement::evidence, "What backs it."),
                                 column("advice", &Statement::advice, "What to do.")),
      kMostListed, kLongestMessage);
}

/// The bytes of `items` in Base64, from which a script makes a typed array.
template <class Item>
std::string pack(const std::vector<Item>& items) {
  static_assert(std::endian::native == std::endian::little);
  constexpr std::string_view kDigits =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  unsigned bits = 0;
  int count = 0;
  for (const std::byte byte : std::as_bytes(std::span(items))) {
    bits = bits << 8 | std::to_integer<unsigned>(byte);
    for (count += 8; count >= 6; count -= 6) text += kDigits[bits >> (count - 6) & 63];
  }
  if (count > 0) text += kDigits[bits << (6 - count) & 63];
  return text;
}

template <class Item>
constexpr auto packed(std::vector<Item> HeatMap::* items) {
  return [items](const HeatMap& map) { return pack(map.*items); };
}

std::vector<Table> heat_map_tables(const HeatMap& map) {
  using Baseline = HeatMap::Baseline;
  return {
      one_row_table(
          "heat_map", "The heat map.", map,
          column("ranks_per_row", &HeatMap::ranks_per_row, "The height of a bin."),
          column("steps_per_column", &HeatMap::steps_per_column, "The width of a bin."),
          column("spots", packed(&HeatMap::spots), "The rank and the baseline of each spot."),
          column("values", packed(&HeatMap::values), "Each layer of each spot."),
          column("medians", packed(&HeatMap::medians), "Each layer of each baseline.")),
      make_table("columns", "A column of the map.", map.columns,
                 column("first", &Interval::start, "Its first step."),
                 column("last", &Interval::end, "Its last step.")),
      make_table("layers", "A figure that each spot has.", map.layers,
                 column("measure", &HeatMap::Layer::measure, "What is measured."),
                 column("range", &HeatMap::Layer::range, "The id of the range that it is of.")),
      make_table("baselines", "A group of peers in one step.", map.baselines,
                 column("step", &Baseline::step, "The step."),
                 column("column", &Baseline::column, "The column of the map that it is in."),
                 column("median_spot", &Baseline::median_spot, "The peer with the median work."))};
}

/// The times of a range on the host or on the device.
struct RangeSide {
  const Distribution* times = nullptr;
  Spread spread;

  bool empty() const { return times->empty(); }

  static constexpr auto columns() {
    const auto p99 = [](const Distribution& all) { return all.quantile(0.99); };
    return std::tuple(
        columns_of(&RangeSide::times, column("sum", &Distribution::sum, "Of all occurrences."),
                   column("mean", &Distribution::mean, "Of one occurrence."),
                   column("p99", p99, "The 99th percentile of those."),
                   column("max", &Distribution::max, "The longest of those.")),
        columns_of(&RangeSide::spread, column("ranks", &Spread::ranks, "How many have the range."),
                   column("lowest", &Spread::min, "The lowest of their totals."),
                   column("q1", &Spread::q1, "The first quartile of their totals."),
                   column("median", &Spread::median, "The median of their totals."),
                   column("q3", &Spread::q3, "The third quartile of their totals."),
                   column("highest", &Spread::max, "The highest of their totals."),
                   column("lowest_rank", &Spread::min_rank, "The rank with the lowest."),
                   column("highest_rank", &Spread::max_rank, "The rank with the highest.")));
  }
};

Table listed_ranges_table(const Report& report, const Charts& charts) {
  struct Listed {
    std::uint32_t id = 0;
    const RangeRow* range = nullptr;
    RangeSide host;
    RangeSide device;
  };
  const auto generate = [&report, &charts](const auto& emit) {
    for (const auto& [id, host, device] : charts.ranges) {
      const RangeRow& range = report.ranges[id];
      emit(Listed{id, &range, {&range.times.host, host}, {&on_device(range.times, range), device}});
    }
  };
  const auto count = [](const RangeRow& range) { return range.times.host.count(); };
  const auto self = [](const RangeRow& range) { return &range.times.self; };
  return for_page(generated_table<Listed>(
      "ranges", "A range that the page lists.", generate,
      column("id", &Listed::id, "Its place among the ranges of the report."),
      columns_of(&Listed::range, column("parent", &RangeRow::parent, "The id of its parent."),
                 columns_of(&RangeRow::name), column("count", count, "How often it occurred."),
                 columns_of(self, column("self", &Distribution::sum, "Its self time in all."))),
      column("host", &Listed::host, "Its times on the host."),
      column("device", &Listed::device, "Its times on the device.")));
}

Table about_table(const Report& report, const Charts& charts) {
  const auto steps = [&charts](const Report&) { return charts.step_count; };
  const auto scope = [](const Report& whole) {
    return whole.verdict.outline ? describe_scope(*whole.verdict.outline) : "";
  };
  const auto collectives = [](const Report& whole) {
    return std::ssize(whole.communication.collectives);
  };
  const auto open_ranges = [](const Report& whole) {
    std::int64_t count = 0;
    for (const RankReport& rank : whole.ranks) count += std::ssize(rank.open_ranges);
    return count;
  };
  return for_page(
      one_row_table("about", "How much there is of what the page may list only in part.", report,
                    column("sources", describe_sources, "What was read, in a sentence."),
                    column("steps", steps, "The number of steps."),
                    column("scope", scope, "What the shares are of."),
                    column("ranges", size_of(&Report::ranges), "That of names of ranges."),
                    column("operators", size_of(&Report::operators), "That of rows of operators."),
                    column("kernels", size_of(&Report::kernels), "That of names of kernels."),
                    column("launches", size_of(&Report::launches), "That of names of launches."),
                    column("collectives", collectives, "That of rows of collectives."),
                    column("marks", size_of(&Report::marks), "That of names of marks."),
                    column("open_ranges", open_ranges, "That of ranges that never ended.")),
      1, kLongestMessage);
}

Table memory_table(const Charts& charts) {
  return for_page(make_table(
      "memory", "A line of the chart of memory.", charts.memory, rank_column(&MemoryLine::rank),
      columns_of(&MemoryLine::pool, column("device", &MemoryPool::device, "Null for the host."),
                 column("domain", &MemoryPool::domain, "The pool's domain.")),
      column("is_heap", &MemoryLine::is_heap, "Whether it is of heaps, and not of regions."),
      column("among", &MemoryLine::among, "How many lines of this kind there are."),
      column("times", &MemoryLine::times, "The time of each point."),
      column("bytes", &MemoryLine::bytes, "The level at each point.")));
}

Table step_times_table(const Charts& charts) {
  return make_table("step_times", "The host time of a step over all ranks.", charts.step_times,
                    column("step", &StepTimes::step, "The step."),
                    column("min", &StepTimes::min, "The shortest."),
                    column("median", &StepTimes::median, "The median."),
                    column("max", &StepTimes::max, "The longest."),
                    column("max_rank", &StepTimes::max_rank, "The rank with the longest."));
}

std::vector<Table> outline_tables(const Report& report) {
  const auto shares = [&report](const auto& emit) {
    std::ranges::for_each(shares_of(report.verdict.outline), emit);
  };
  const auto idle = [&report](const auto& emit) {
    const std::optional<StepOutline>& outline = report.verdict.outline;
    if (outline && outline->compute && !outline->has_only_sums)
      std::ranges::for_each(outline->idle, emit);
  };
  return {
      generated_table<StepShare>("shares", "A part of the mean step.", shares,
                                 column("part", &StepShare::part, "Its key."),
                                 column("title", title_of, "Its name for a reader."),
                                 column("time", &StepShare::time, "Its length."),
                                 column("share", &StepShare::share, "That over the step's.")),
      for_page(generated_table<IdlePart>(
          "idle", "A part of the idle time, as the mean over ranks.", idle,
          columns_of(&IdlePart::place), column("time", &IdlePart::time, "Its length in a step.")))};
}

/// The start and the end of each in turn.
std::vector<Nanos> flatten(std::span<const Interval> spans) {
  std::vector<Nanos> times;
  for (const Interval span : spans) times.insert(times.end(), {span.start, span.end});
  return times;
}

std::vector<Table> picture_tables(const std::vector<StepPicture>& pictures) {
  struct Stretch {
    std::size_t picture = 0;
    Rank rank = 0;
    Interval time;
    std::vector<Nanos> work;
    std::vector<Nanos> transfers;
  };
  const auto lanes = [&pictures](const auto& emit) {
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      for (const auto& [rank, window, work, transfers] : pictures[i].lanes)
        emit(Stretch{i, rank, window, flatten(work), flatten(transfers)});
    }
  };
  const auto path = [&pictures](const auto& emit) {
    for (std::size_t i = 0; i < pictures.size(); ++i) {
      for (const auto& [rank, time] : pictures[i].critical_path) emit(Stretch{i, rank, time});
    }
  };
  const auto place = columns_of(
      std::identity(), column("picture", &Stretch::picture, "Its place among the pictures."),
      rank_column(&Stretch::rank),
      columns_of(&Stretch::time, column("start", &Interval::start, "From the step's start."),
                 column("end", &Interval::end, "The same for its end.")));
  return {
      make_table("pictures", "A step of the timeline.", pictures,
                 column("step", &StepPicture::step, "The step."),
                 column("length", &StepPicture::length, "Until its last rank is through.")),
      generated_table<Stretch>("picture_lanes", "A rank's window in such a step.", lanes, place,
                               column("work", &Stretch::work, "When it works."),
                               column("transfers", &Stretch::transfers, "When its data moves.")),
      generated_table<Stretch>("picture_path", "A part of a step's critical path.", path, place)};
}

/// What the page takes of a table of the JSON form, if anything.
std::optional<Table> adapt(Table table, bool with_lists) {
  const std::string name = table.name;
  if (name == "verdict") return only(std::move(table), {"status", "skipped_steps"});
  if (name == "stragglers")
    return for_page(only(std::move(table), {"rank", "range", "in_range_domain", "in_range_side"}));
  if (name == "findings") return for_page(only(std::move(table), {"kind", "ranks", "group"}));
  if (name == "groups") return for_page(std::move(table));
  if (name == "recoveries") return for_page(std::move(table), SIZE_MAX);
  if (!with_lists) return std::nullopt;
  if (name == "warnings") return for_page(std::move(table), kMostListed, kLongestMessage);
  if (is_any_of(name, {"collectives", "operators", "kernels", "launches", "marks", "open_ranges"}))
    return for_page(std::move(table));
  return std::nullopt;
}

}  // namespace

std::vector<Table> run_tables(const Report& report, const Charts& charts, bool with_lists) {
  std::vector<Table> tables = heat_map_tables(charts.heat_map);
  tables.insert(
      tables.end(),
      {about_table(report, charts), statements_table(put_in_words(report.verdict, kMostStatements)),
       listed_ranges_table(report, charts), memory_table(charts), step_times_table(charts),
       make_table("means", "A rank's mean step or, without steps, all of it.", report.ranks,
                  rank_column(&RankReport::rank), column("stage", &RankReport::stage, "Its stage."),
                  columns_of(&RankReport::mean))});
  std::ranges::move(outline_tables(report), std::back_inserter(tables));
  std::ranges::move(picture_tables(report.verdict.pictures), std::back_inserter(tables));
  for (Table& table : summary_tables(report)) {
    if (auto adapted = adapt(std::move(table), with_lists)) tables.push_back(std::move(*adapted));
  }
  return tables;
}

std::vector<Table> change_tables(const Comparison& comparison) {
  std::vector<Table> tables = {
      statements_table(put_in_words(comparison)),
      one_row_table(
          "about", "How much there is of what the page may list only in part.", comparison,
          column("ranges", size_of(&Comparison::ranges), "The number of names of ranges."),
          column("operators", size_of(&Comparison::operators), "That of rows of operators."),
          column("kernels", size_of(&Comparison::kernels), "That of names of kernels."))};
  for (Table& table : comparison_tables(comparison)) {
    if (is_any_of(table.name, {"base", "new"})) continue;
    const std::size_t longest = table.name == "warnings" ? kLongestMessage : kLongestName;
    tables.push_back(for_page(std::move(table), kMostListed, longest));
  }
  return tables;
}

}  // namespace stepwatch
