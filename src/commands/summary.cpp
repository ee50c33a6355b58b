#include "analysis/summary/summary.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>

#include "analysis/charts/make_charts.h"
#include "analysis/charts/pages.h"
#include "analysis/findings/judge.h"
#include "analysis/findings/stop_finding.h"
#include "analysis/job/digest_check.h"
#include "analysis/summary/summary_text.h"
#include "base/units.h"
#include "commands/job_analysis.h"
#include "commands/registry.h"

namespace stepwatch::commands {
namespace {

constexpr Option kPeakFlops{
    .flags = "--peak-flops",
    .placeholder = "RATE",
    .help = "Peak FLOP/s of one device, like 312T, to show each operator's share of it"};

std::optional<double> parse_peak(const Request& request) {
  if (!request.has(kPeakFlops)) return std::nullopt;
  const std::string text = request.text(kPeakFlops);
  // A bare 312 is meant in tera, and would give shares that are absurd.
  constexpr double kLeastPeak = 1e6;
  const std::optional<double> peak = parse_flops(text);
  if (peak < kLeastPeak)
    throw UsageError(fmt::format("--peak-flops takes a rate like 312T or 3.12e14, not '{}'", text));
  return peak;
}

void check_names(const NameFilter& filter, const Report& report, Warnings& warnings) {
  const bool has_annotations =
      !report.ranges.empty() || !report.marks.empty() ||
      std::ranges::any_of(report.ranks, [](const auto& rank) { return !rank.open_ranges.empty(); });
  if (has_annotations) return;
  if (!filter.domains.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("ranges in domain {}", fmt::join(filter.domains, " or ")));
  } else if (!filter.names.empty() && report.kernels.empty() && report.launches.empty()) {
    warnings.add(Problem::kNothingSelected,
                 fmt::format("names like {}", fmt::join(filter.names.expressions(), " or ")));
  }
}

std::vector<Standing> take_standings(std::vector<Digested<Digest>>& captures) {
  std::vector<Standing> ranks;
  for (auto& [capture, digest] : captures) {
    if (!digest.standing) continue;
    digest.standing->rank = capture.rank.value_or(0);
    ranks.push_back(std::move(*digest.standing));
  }
  return ranks;
}

KeptRows rows_for(const Request& request) {
  const std::string format = engine::chosen_format(request);
  if (request.keeps_result) return KeptRows::kAll;
  if (format == "text") return KeptRows::kNone;
  return format == "json" ? KeptRows::kOfSteps : KeptRows::kAll;
}

/// A job that was ended from outside, as many are, has not crashed of itself.
std::optional<Finding> find_stop_of(std::vector<Standing> ranks) {
  std::ranges::sort(ranks, {}, &Standing::rank);
  const std::optional<Stop> stop = find_stop(ranks);
  if (!stop || (stop->is_crash() && stop->ranks.empty() && stop->exception.empty()))
    return std::nullopt;
  return finding_of(*stop, ranks);
}

class SummaryResult final : public engine::ReportResult<Report, summary_tables, render_summary> {
 public:
  using ReportResult::ReportResult;

  std::string_view main_table() const override { return "ranges"; }
  void write_page(TextSink& sink) const override {
    write_summary_page({&report(), make_charts(report(), 1)}, sink);
  }
};

class SummaryAnalysis final : public JobAnalysis {
 public:
  explicit SummaryAnalysis(const Request& request)
      : JobAnalysis(request, single_input(request), {Selection::parse(request.text(kSteps))},
                    {.standings = !request.has(kSteps) && !request.has(kRanks), .stretches = true}),
        may_need_page_(engine::may_need_page(request)),
        rows_(rows_for(request)),
        peak_flops_(parse_peak(request)) {}

  bool join(std::string_view reduced) override {
    auto stretch = wire::decode<Reduced>(reduced, wire::Integers::kShort);
    if (!stretch || !is_sound_part(stretch->part) || !stepwatch::is_sound(stretch->part.totals) ||
        !std::ranges::all_of(stretch->standings, is_sound_standing))
      return false;
    add(std::move(*stretch));
    return true;
  }

 private:
  struct Reduced {
    SummaryPart part;
    std::vector<Standing> standings;
  };

  Reduced reduce_to_part(Mapped mapped, Warnings& warnings) const {
    if (mapped.captures.empty() && !mapped.inventory.stretch.is_last()) return {};
    std::vector<Standing> standings = take_standings(mapped.captures);
    Job job = make_job(std::move(mapped), warnings, warnings);
    Verdict verdict = judge(job, may_need_page_);
    return {make_part(std::move(job), std::move(verdict), rows_), std::move(standings)};
  }

  void add(Reduced stretch) {
    summariser_.add(std::move(stretch.part));
    std::ranges::move(stretch.standings, std::back_inserter(standings_));
  }

  std::string reduce_apart(Mapped&& mapped, Warnings& warnings) const override {
    Reduced stretch = reduce_to_part(std::move(mapped), warnings);
    pack_rows(stretch.part);
    return wire::encode(stretch, wire::Integers::kShort);
  }

  std::unique_ptr<Result> reduce(Mapped mapped, Warnings& warnings) override {
    const bool is_whole = mapped.inventory.stretch.count == 1;
    add(reduce_to_part(std::move(mapped), warnings));
    summariser_.warn(warnings);
    Report report = std::move(summariser_).finish(names());
    report.verdict.stop = find_stop_of(std::move(standings_));
    report.peak_flops = peak_flops_;
    if (!is_whole && !steps().is_everything())
      warn_of_absent_steps(steps(), report.step_ids(), warnings);
    check_names(names(), report, warnings);
    report.warnings = warnings.list();
    return std::make_unique<SummaryResult>(std::move(report));
  }

  bool may_need_page_;
  KeptRows rows_;
  std::optional<double> peak_flops_;
  Summariser summariser_;
  std::vector<Standing> standings_;
};

}  // namespace

Command summary_command() {
  return {
      {"summary",
       "Say why the job is slow, and show what each step, range and kernel cost",
       {kPaths, engine::kFormat, engine::kOutput, engine::kTop, kRun, kDomain, kName, kRanks,
        kSteps, kLast, kStretch, kAsRange, kStepRange, kCommunication, kPeakFlops, engine::kJobs},
       "stepwatch summary runs/today --steps 10-20 --format json\n"
       "stepwatch summary runs/today -o report.html"},
      engine::make_analysis<SummaryAnalysis>,
      engine::tables_of_empty<Report, summary_tables>};
}

}  // namespace stepwatch::commands
