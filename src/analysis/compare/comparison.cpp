#include "analysis/compare/comparison.h"

#include <array>

#include "table/common_columns.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

Table compared_run_table(std::string name, std::string_view doc, const ComparedRun& run) {
  return one_row_table(std::move(name), doc, run,
                       column("source", &ComparedRun::source, "The path that was given."),
                       column("ranks", &ComparedRun::ranks, Unit::kCount, "How many ranks it has."),
                       column("steps", &ComparedRun::steps, "The steps that were compared."),
                       column("skipped_steps", &ComparedRun::skipped_steps,
                              "The warm-up and stub steps, which were not."),
                       columns_of(&ComparedRun::verdict,
                                  column("verdict", headline_of, "Its verdict, in a sentence.")),
                       run_columns(&ComparedRun::run));
}

std::optional<std::string_view> check_outcome(const Comparison& comparison) {
  if (!comparison.limit) return std::nullopt;
  return comparison.is_regression ? "failed" : "passed";
}

}  // namespace

std::string_view name_of(Change::Status status) {
  constexpr std::array kNames = {"unchanged", "grew", "shrank", "appeared", "vanished"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::vector<Table> comparison_tables(const Comparison& comparison) {
  return {
      compared_run_table("base", "The earlier run.", comparison.before),
      compared_run_table("new", "The later run.", comparison.after),
      one_row_table(
          "step", "The change in the time of a step.", comparison, columns_of(&Comparison::step),
          column("limit", &Comparison::limit, Unit::kFraction, "That of `--fail-above`, if given."),
          column("check", check_outcome, "`passed` or `failed`; null without a limit.")),
      make_table("parts", "The change in a part of the step, if both runs have kernels.",
                 comparison.parts,
                 column("part", &PartChange::part,
                        "`compute`, `exposed_communication`, `exposed_copies` or `idle`."),
                 columns_of(&PartChange::time)),
      make_table(
          "ranges",
          "The change in a range's host time. The largest comes first, and waiting after the rest.",
          comparison.ranges, columns_of(&RangeChange::name), columns_of(&RangeChange::host),
          column("device", &RangeChange::device,
                 "The change in its busy time, or else in that between its stream markers.")),
      make_table("operators", "The change in an operator's device time, the largest first.",
                 comparison.operators,
                 column("name", unless_empty(&OperatorChange::name),
                        "Its name without that of a library; null for the tasks of no operator."),
                 column("shapes", unless_empty(&OperatorChange::shapes),
                        "Those of its inputs; null unless both runs have shapes."),
                 columns_of(&OperatorChange::device)),
      make_table("kernels", "The change in a kernel's device time, in the same order.",
                 comparison.kernels, column("name", &KernelChange::name, "The task's name."),
                 columns_of(&KernelChange::device)),
      warnings_table(comparison.warnings)};
}

}  // namespace stepwatch
