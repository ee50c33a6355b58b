#include "msprof/recipe.h"

#include <fmt/format.h>

#include <array>

#include "base/error.h"
#include "msprof/mstx_sum.h"

namespace stepwatch::msprof {
namespace {

constexpr std::array kRecipes = {
    make_recipe<find_spans, tabulate_spans>("mstx_sum", "MstxSum",
                                            {.operators = false, .tasks = false}),
};

Cell scaled(const Cell& cell, CsvUnit unit) {
  if (const auto* real = std::get_if<double>(&cell)) return *real / unit.nanoseconds;
  const auto* integer = std::get_if<std::int64_t>(&cell);
  return integer != nullptr ? Cell(static_cast<double>(*integer) / unit.nanoseconds) : cell;
}

}  // namespace

const Recipe& find_recipe(std::string_view name) {
  std::string names;
  for (const Recipe& recipe : kRecipes) {
    if (recipe.name == name) return recipe;
    names.append(names.empty() ? "" : ", ").append(recipe.name);
  }
  throw UsageError(fmt::format("there is no recipe '{}'; choose with -m from: {}", name, names));
}

Table for_csv(const Table& table, CsvUnit unit) {
  const std::size_t first = table.columns.front().name == "index" ? 1 : 0;
  std::vector<Column> columns(table.columns.begin() + static_cast<int>(first), table.columns.end());
  std::vector<bool> is_time;
  for (Column& column : columns) {
    is_time.push_back(column.name.ends_with("Ns"));
    if (!is_time.back()) continue;
    column.name.replace(column.name.size() - 2, 2, unit.suffix);
    column.type = ColumnType::kReal;
  }
  return {table.name, columns,
          [rows = table.for_each_row, first, is_time, unit](const RowSink& sink) {
            std::vector<Cell> row(is_time.size());
            rows([&](std::span<const Cell> cells) {
              for (std::size_t i = 0; i < row.size(); ++i) {
                row[i] = is_time[i] ? scaled(cells[first + i], unit) : cells[first + i];
              }
              sink(row);
            });
          }};
}

}  // namespace stepwatch::msprof
