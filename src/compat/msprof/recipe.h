#pragma once

#include <any>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "model/profile.h"
#include "table/table.h"

namespace stepwatch::msprof {

struct Options {
  /// mstx_sum as of msprof-analyze 26.1, not the classic one.
  bool current_mstx_form = false;
  bool exclude_op_name = false;
  std::size_t top_num = 15;
};

/// What --step_id selects. Both ends are included.
struct StepBounds {
  std::optional<StepId> step;
  Nanos first = -kMaxTime;
  Nanos last = kMaxTime;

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

/// One of msprof-analyze's recipes: `map` runs on each rank, in parallel, and `reduce` on what the
/// ranks gave, in the order asked for.
struct Recipe {
  std::string_view name;
  std::string_view folder;
  Parts parts;
  std::any (*map)(const Profile&, StepBounds, const Options&, Warnings&) = nullptr;
  Result (*reduce)(std::vector<OfRank<std::any>>, const Options&, Warnings&) = nullptr;
};

std::vector<std::string> recipe_names();

/// The recipes in a list such as `mstx_sum,hccl_sum`. An unknown name throws a UsageError that
/// lists the known ones.
std::vector<const Recipe*> find_recipes(std::string_view names);

/// The table as its CSV file has it: times in `unit`, and no row numbers.
Table for_csv(const ResultTable& result, CsvUnit unit);

/// Makes a Recipe of a `map` and a `reduce` that agree on a type.
template <auto kMap, auto kReduce>
constexpr Recipe make_recipe(std::string_view name, std::string_view folder, Parts parts) {
  using Data = std::invoke_result_t<decltype(kMap), const Profile&, StepBounds, Options, Warnings&>;
  using Shared = std::shared_ptr<Data>;  // std::any cannot hold what cannot be copied.
  const auto map = [](const Profile& profile, StepBounds window, const Options& options,
                      Warnings& warnings) -> std::any {
    return std::make_shared<Data>(kMap(profile, window, options, warnings));
  };
  const auto reduce = [](std::vector<OfRank<std::any>> ranks, const Options& options,
                         Warnings& warnings) {
    std::vector<OfRank<Data>> typed;
    for (auto& [rank, data] : ranks)
      typed.push_back({rank, std::move(*std::any_cast<Shared>(data))});
    return kReduce(std::move(typed), options, warnings);
  };
  return {name, folder, parts, map, reduce};
}

// Each is defined in the file of its name.
Recipe mstx_sum();
Recipe cluster_time_summary();
Recipe slow_rank();
Recipe compute_op_sum();
Recipe hccl_sum();
Recipe cann_api_sum();

}  // namespace stepwatch::msprof
