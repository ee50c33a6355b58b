#include "analysis/compare/comparison.h"

#include <array>

#include "analysis/summary/report.h"

namespace stepwatch {
namespace {

using enum ColumnType;
using Row = std::vector<Cell>;

constexpr std::size_t kChangeWidth = 6;

std::vector<Column> with_change(std::vector<Column> columns, const std::string& group = {}) {
  columns.insert(columns.end(), {{"status", kText, group},
                                 {"base_ns", kInteger, group},
                                 {"new_ns", kInteger, group},
                                 {"change_ns", kInteger, group},
                                 {"change", kReal, group},
                                 {"noise_ns", kInteger, group}});
  return columns;
}

void append_change(Row& row, const Change& change) {
  append(row, {name_of(change.status), cell(change.before), cell(change.after), change.difference(),
               cell(change.fraction()), cell(change.noise)});
}

Table run_table(std::string name, const ComparedRun& run) {
  return one_row_table(
      std::move(name),
      {{"source", kText},
       {"ranks"},
       {"steps", kIdList},
       {"skipped_steps", kIdList},
       {"verdict", kText},
       {"run", kText},
       {"began_ns"}},
      [&run](const RowSink& sink) {
        const std::string verdict = put_in_words(run.verdict, 1).front().claim;
        sink(Row{run.source, run.ranks, run.steps, run.skipped_steps, verdict,
                 run.run ? Cell(run.run->id) : Cell(), run.run ? Cell(run.run->began) : Cell()});
      });
}

}  // namespace

std::string_view name_of(Change::Status status) {
  constexpr std::array kNames = {"unchanged", "grew", "shrank", "appeared", "vanished"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::vector<Table> comparison_tables(const Comparison& comparison) {
  const auto step_row = [&comparison](const RowSink& sink) {
    Row row;
    append_change(row, comparison.step);
    const std::string_view outcome = comparison.is_regression ? "failed" : "passed";
    append(row, {cell(comparison.limit), comparison.limit ? Cell(outcome) : Cell()});
    sink(row);
  };
  std::vector<Column> step_columns = with_change({});
  step_columns.insert(step_columns.end(), {{"limit", kReal}, {"check", kText}});

  const auto range_row = [](const RangeChange& range, Row& row) {
    append(row, {range.name.domain, range.name.name});
    append_change(row, range.host);
    if (range.device) {
      append_change(row, *range.device);
    } else {
      row.resize(row.size() + kChangeWidth);
    }
  };
  const auto kernel_row = [](const KernelChange& kernel, Row& row) {
    row.emplace_back(kernel.name);
    append_change(row, kernel.device);
  };
  return {
      run_table("base", comparison.before),
      run_table("new", comparison.after),
      one_row_table("step", step_columns, step_row),
      make_table("ranges", with_change(with_change({{"domain", kText}, {"name", kText}}), "device"),
                 comparison.ranges, range_row),
      make_table("kernels", with_change({{"name", kText}}), comparison.kernels, kernel_row),
      warnings_table(comparison.warnings)};
}

}  // namespace stepwatch
