#include "app/compare.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "analyze/compare.h"
#include "app/load_job.h"
#include "app/present.h"
#include "base/error.h"
#include "base/text.h"
#include "output/comparison_text.h"

namespace stepwatch::app {
namespace {

std::optional<double> parse_limit(const std::optional<std::string>& text) {
  if (!text) return std::nullopt;
  double percent = 0;
  const char* end = text->data() + text->size();
  const auto [rest, error] = std::from_chars(text->data(), end, percent);
  // Without its sign, 0.05 could mean 5% or a hundredth of that.
  const std::string_view unit(rest, end);
  const bool is_clear = unit == "%" || (unit.empty() && (percent >= 1 || percent == 0));
  if (error != std::errc{} || !is_clear || !std::isfinite(percent) || percent < 0) {
    throw UsageError(fmt::format("--fail-above takes a percentage like 5%, not '{}'", *text));
  }
  return percent / 100;
}

Comparison make_comparison(const CompareOptions& options, Warnings& warnings) {
  const auto limit = parse_limit(options.fail_above);
  const NameFilter names{options.filters.domains, Patterns(options.filters.names)};
  const auto load = [&](const Path& path, const std::string& run) {
    JobRequest request{
        {path}, options.filters, /*with_kernels_by_step=*/true, options.presentation.output};
    request.filters.run = run;
    return load_job(request, warnings);
  };
  const Job before = load(options.before, options.run_before);
  const Job after = load(options.after, options.filters.run);
  // No wait is reported here, so neither are the reasons for not knowing one.
  warnings.forget(Problem::kUnmatchedCollective);
  warnings.forget(Problem::kMissingMembers);

  Comparison comparison = compare(before, after, names, limit, warnings);
  comparison.before.source = to_valid_utf8(options.before.string());
  comparison.after.source = to_valid_utf8(options.after.string());
  comparison.warnings = warnings.list();
  return comparison;
}

}  // namespace

ExitStatus run_compare(const CompareOptions& options) {
  bool is_regression = false;
  const auto command = [&](Warnings& warnings) {
    const Comparison comparison = make_comparison(options, warnings);
    present(comparison, options.presentation, comparison_tables, render_comparison);
    is_regression = comparison.is_regression;
  };
  const ExitStatus status = run_command(command).status;
  return is_regression ? ExitStatus::kRegression : status;
}

}  // namespace stepwatch::app
