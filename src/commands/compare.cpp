#include "analysis/compare/compare.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "analysis/charts/make_charts.h"
#include "analysis/charts/pages.h"
#include "analysis/compare/comparison_text.h"
#include "base/text.h"
#include "commands/job_analysis.h"
#include "commands/registry.h"

namespace stepwatch::commands {
namespace {

constexpr Option kBase{.flags = "BASE",
                       .kind = Kind::kPath,
                       .help = "The profile or folder of the earlier run",
                       .is_required = true};
constexpr Option kNew{.flags = "NEW",
                      .kind = Kind::kPath,
                      .help = "The profile or folder of the later run",
                      .is_required = true};
constexpr Option kFailAbove{
    .flags = "--fail-above",
    .placeholder = "PERCENT",
    .help = "Exit with 4 if the step time grew by more than this, and by more than the noise"};
constexpr Option kBaseRun{.flags = "--base-run",
                          .placeholder = "ID",
                          .help =
                              "Which recorded run of BASE to read [default: the latest that is "
                              "running, else the latest]"};
constexpr Option kNewRun{
    .flags = "--new-run", .placeholder = "ID", .help = "Which recorded run of NEW to read"};

constexpr Option kBaseSteps{.flags = "--base-steps",
                            .kind = Kind::kIds,
                            .placeholder = "LIST",
                            .help = "Only these steps of BASE, instead of --steps"};
constexpr Option kNewSteps{.flags = "--new-steps",
                           .kind = Kind::kIds,
                           .placeholder = "LIST",
                           .help = "Only these steps of NEW, instead of --steps"};

Selection steps_for(const Option& side, const Request& request) {
  return Selection::parse(request.text(request.has(side) ? side : kSteps));
}

std::optional<double> parse_limit(const Request& request) {
  if (!request.has(kFailAbove)) return std::nullopt;
  const std::string text = request.text(kFailAbove);
  double percent = 0;
  const char* end = text.data() + text.size();
  const auto [rest, error] = std::from_chars(text.data(), end, percent);
  // Without its sign, 0.05 could mean 5% or a hundredth of that.
  const std::string_view unit(rest, end);
  const bool is_clear = unit == "%" || (unit.empty() && (percent >= 1 || percent == 0));
  if (error != std::errc{} || !is_clear || !std::isfinite(percent) || percent < 0) {
    throw UsageError(fmt::format("--fail-above takes a percentage like 5%, not '{}'", text));
  }
  return percent / 100;
}

class CompareResult final
    : public engine::ReportResult<Comparison, comparison_tables, render_comparison> {
 public:
  /// The reports are needed only for a page.
  explicit CompareResult(Comparison comparison, Report before = {}, Report after = {})
      : ReportResult(std::move(comparison)), before_(std::move(before)), after_(std::move(after)) {}

  std::string_view main_table() const override { return "ranges"; }
  std::optional<engine::ExitStatus> failed_check() const override {
    return report().is_regression ? std::optional(engine::ExitStatus::kRegression) : std::nullopt;
  }
  void write_page(TextSink& sink) const override {
    write_comparison_page(report(), {&before_, make_charts(before_, 2)},
                          {&after_, make_charts(after_, 2)}, sink);
  }

 private:
  Report before_;
  Report after_;
};

class CompareAnalysis final : public JobAnalysis {
 public:
  explicit CompareAnalysis(const Request& request)
      : JobAnalysis(request,
                    {{request.paths(kBase), request.text(kBaseRun)},
                     {request.paths(kNew), request.text(kNewRun)}},
                    {steps_for(kBaseSteps, request), steps_for(kNewSteps, request)},
                    {.kernels_by_step = true}),
        limit_(parse_limit(request)),
        may_need_page_(engine::may_need_page(request)) {}

 private:
  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    // No wait is reported here, so neither are the reasons for not knowing one.
    Warnings about_waits;
    Job job = make_job(std::move(mapped), warnings, about_waits);
    if (before_) return conclude(std::move(*before_), std::move(job), warnings);
    before_ = std::move(job);
    return nullptr;
  }

  std::unique_ptr<Result> conclude(Job before, Job after, Warnings& warnings) const {
    Comparison comparison = compare(before, after, names(), limit_, warnings);
    comparison.before.source = to_valid_utf8(inputs().front().where());
    comparison.after.source = to_valid_utf8(inputs().back().where());
    comparison.warnings = warnings.list();
    if (!may_need_page_) return std::make_unique<CompareResult>(std::move(comparison));
    Report old_report = summarise(std::move(before), comparison.before.verdict, names());
    Report new_report = summarise(std::move(after), comparison.after.verdict, names());
    return std::make_unique<CompareResult>(std::move(comparison), std::move(old_report),
                                           std::move(new_report));
  }

  std::optional<double> limit_;
  bool may_need_page_;
  std::optional<Job> before_;
};

}  // namespace

Command compare_command() {
  return {{"compare",
           "Show what changed between two runs",
           {kBase, kNew, kFailAbove, engine::kFormat, engine::kOutput, engine::kTop, kBaseRun,
            kNewRun, kDomain, kName, kRanks, kSteps, kBaseSteps, kNewSteps, kLast, kAsRange,
            kStepRange, kCommunication, engine::kJobs},
           "stepwatch compare runs/main runs/branch --fail-above 5%\n"
           "stepwatch compare runs/today runs/today --base-steps 0-59 --new-steps 60-"},
          engine::make_analysis<CompareAnalysis>,
          engine::tables_of_empty<Comparison, comparison_tables>};
}

}  // namespace stepwatch::commands
