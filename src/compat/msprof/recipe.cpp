#include "compat/msprof/recipe.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>

#include "base/error.h"

namespace stepwatch::msprof {
namespace {

const auto& all_recipes() {
  static const std::array recipes = {mstx_sum(),
                                     cluster_time_summary(),
                                     slow_rank(),
                                     compute_op_sum(),
                                     hccl_sum(),
                                     cann_api_sum(),
                                     communication_group_map(),
                                     communication_time_sum(),
                                     communication_matrix_sum(),
                                     step_trace_time(),
                                     slow_link(),
                                     free_analysis(),
                                     cluster_time_compare_summary()};
  return recipes;
}

/// The modes that stand for several recipes.
constexpr auto kModes = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"all", "communication_time,communication_matrix"},
    {"communication_time", "step_trace_time,communication_group_map,communication_time_sum"},
    {"communication_matrix", "step_trace_time,communication_group_map,communication_matrix_sum"},
});

const Recipe& find_recipe(std::string_view name) {
  for (const Recipe& recipe : all_recipes()) {
    if (recipe.name == name) return recipe;
  }
  throw UsageError(fmt::format("there is no recipe '{}'; choose with -m from: {}", name,
                               fmt::join(recipe_names(), ", ")));
}

Cell scaled(const Cell& cell, CsvUnit unit) {
  if (const auto* real = std::get_if<double>(&cell)) return *real / unit.nanoseconds;
  const auto* integer = std::get_if<std::int64_t>(&cell);
  return integer != nullptr ? Cell(static_cast<double>(*integer) / unit.nanoseconds) : cell;
}

}  // namespace

void RecipeDigest::encode(wire::Writer& writer) const {
  writer.put(std::string(recipe->name));
  recipe->encode(data, writer);
}

bool RecipeDigest::decode(wire::Reader& reader) {
  std::string name;
  if (!reader.get(name)) return false;
  const auto* found = std::ranges::find(all_recipes(), name, &Recipe::name);
  if (found == all_recipes().end()) return false;
  recipe = found;
  data = recipe->decode(reader);
  return data != nullptr;
}

std::vector<std::string> recipe_names() {
  std::vector<std::string> names;
  for (const auto& [mode, recipes] : kModes) names.emplace_back(mode);
  for (const Recipe& recipe : all_recipes()) names.emplace_back(recipe.name);
  return names;
}

std::vector<const Recipe*> find_recipes(std::string_view names) {
  std::vector<const Recipe*> recipes;
  for (std::size_t at = 0; at <= names.size();) {
    const std::size_t end = std::min(names.find(',', at), names.size());
    const std::string_view name = names.substr(at, end - at);
    const auto* mode = std::ranges::find(kModes, name, [](const auto& one) { return one.first; });
    for (const Recipe* recipe :
         mode != kModes.end() ? find_recipes(mode->second) : std::vector{&find_recipe(name)}) {
      if (std::ranges::count(recipes, recipe) == 0) recipes.push_back(recipe);
    }
    at = end + 1;
  }
  return recipes;
}

Table for_csv(const ResultTable& result, CsvUnit unit) {
  const Table& table = result.table;
  const std::size_t first = table.columns.front().name == "index" ? 1 : 0;
  std::vector<Column> columns(table.columns.begin() + static_cast<int>(first), table.columns.end());
  for (std::size_t i = 0; i < result.csv_headings.size(); ++i)
    columns[i].name = result.csv_headings[i];
  std::vector<bool> is_time;
  for (Column& column : columns) {
    is_time.push_back(column.name.ends_with("Ns"));
    if (!is_time.back()) continue;
    column.name.replace(column.name.size() - 2, 2, unit.suffix);
    column.type = ColumnType::kReal;
  }
  return {table.name, table.doc, columns,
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
