#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "base/wire.h"
#include "model/profile.h"
#include "table/table.h"

/// The recipes of `msprof-analyze cluster`, with its tables, columns and figures, so that scripts
/// written for that tool keep working. They read the same model as every other analysis, and
/// nothing else in stepwatch depends on them. docs/recipes.md lists where the two tools differ.
namespace stepwatch::msprof {

/// What --step_id selects. Both ends are included.
struct StepBounds {
  std::optional<StepId> step;
  Nanos first = -kMaxTime;
  Nanos last = kMaxTime;

  bool includes_step(std::optional<StepId> other) const { return !step || step == other; }
  bool includes(Nanos time) const { return first <= time && time <= last; }
};

template <class Data>
struct OfRank {
  Rank rank = 0;
  Data data;
};

struct ResultTable {
  Table table;
  /// `{time}` stands for the time of writing.
  std::string csv_name;
  /// In place of the columns' own names.
  std::vector<std::string> csv_headings;
  /// MindStudio Insight queries it, and so needs it even without rows.
  bool is_for_insight = false;
};

/// The unit that a recipe's CSV files use in place of nanoseconds.
struct CsvUnit {
  std::string_view suffix = "(Us)";
  double nanoseconds = 1e3;
};

struct Result {
  /// None if no rank had data. A table without rows is not written, but its old one is removed.
  std::vector<ResultTable> tables;
  CsvUnit csv_unit;
};

/// What a recipe's `map` made, in a type that only the recipe knows.
using RecipeData = std::shared_ptr<void>;

struct Options {
  /// mstx_sum as of msprof-analyze 26.1, not the classic one.
  bool current_mstx_form = false;
  bool exclude_op_name = false;
  /// Each recipe has a default of its own.
  std::optional<std::size_t> top_num;
  /// What cluster_time_compare_summary has made of the ranks of the base run.
  std::span<const OfRank<RecipeData>> base;
};

/// One of msprof-analyze's recipes: `map` runs on each rank, in parallel, and `reduce` on what the
/// ranks gave, in the order asked for.
struct Recipe {
  std::string_view name;
  std::string_view folder;
  Parts parts;
  RecipeData (*map)(const Profile&, const Batch&, StepBounds, const Options&, Warnings&) = nullptr;
  /// It uses up the data.
  Result (*reduce)(std::span<const OfRank<RecipeData>>, const Options&, Warnings&) = nullptr;
  void (*encode)(const RecipeData&, wire::Writer&) = nullptr;
  /// Null if the bytes hold none.
  RecipeData (*decode)(wire::Reader&) = nullptr;
};

/// What one recipe made of one rank. It is encoded only if it has to go to another machine.
struct RecipeDigest {
  const Recipe* recipe = nullptr;
  RecipeData data;

  void encode(wire::Writer& writer) const;
  bool decode(wire::Reader& reader);
};

std::vector<std::string> recipe_names();

/// The recipes in a list such as `mstx_sum,hccl_sum`, where a mode such as `all` stands for
/// several. An unknown name throws a UsageError that lists the known ones.
std::vector<const Recipe*> find_recipes(std::string_view names);

/// The table as its CSV file has it: times in `unit`, and no row numbers.
Table for_csv(const ResultTable& result, CsvUnit unit);

/// Makes a Recipe of a `map` and a `reduce` that agree on a type.
template <auto kMap, auto kReduce>
constexpr Recipe make_recipe(std::string_view name, std::string_view folder, Parts parts) {
  using Data = std::invoke_result_t<decltype(kMap), const Profile&, const Batch&, StepBounds,
                                    Options, Warnings&>;
  const auto map = [](const Profile& profile, const Batch& events, StepBounds window,
                      const Options& options, Warnings& warnings) -> RecipeData {
    return std::make_shared<Data>(kMap(profile, events, window, options, warnings));
  };
  const auto reduce = [](std::span<const OfRank<RecipeData>> ranks, const Options& options,
                         Warnings& warnings) {
    std::vector<OfRank<Data>> typed;
    for (const auto& [rank, data] : ranks)
      typed.push_back({rank, std::move(*static_cast<Data*>(data.get()))});
    return kReduce(std::move(typed), options, warnings);
  };
  const auto encode = [](const RecipeData& data, wire::Writer& writer) {
    writer.put(*static_cast<const Data*>(data.get()));
  };
  const auto decode = [](wire::Reader& reader) -> RecipeData {
    auto data = std::make_shared<Data>();
    return reader.get(*data) ? data : nullptr;
  };
  return {name, folder, parts, map, reduce, encode, decode};
}

// Each is defined in the file of its name, and the comparison beside the summary.
Recipe mstx_sum();
Recipe cluster_time_summary();
Recipe slow_rank();
Recipe compute_op_sum();
Recipe hccl_sum();
Recipe cann_api_sum();
Recipe communication_group_map();
Recipe communication_time_sum();
Recipe communication_matrix_sum();
Recipe step_trace_time();
Recipe slow_link();
Recipe free_analysis();
Recipe cluster_time_compare_summary();

}  // namespace stepwatch::msprof
