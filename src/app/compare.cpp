#include "app/compare.h"

#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "analysis/charts/make_charts.h"
#include "analysis/charts/pages.h"
#include "analysis/compare/compare.h"
#include "analysis/compare/comparison_text.h"
#include "app/job_loader.h"
#include "base/error.h"
#include "base/text.h"
#include "output/json.h"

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

class Changes final : public Result {
 public:
  /// The reports are needed only for a page.
  Changes(std::vector<Path> inputs, Comparison comparison, Report before, Report after)
      : Result(std::move(inputs)),
        comparison_(std::move(comparison)),
        before_(std::move(before)),
        after_(std::move(after)) {}

  std::vector<Table> tables() const override { return comparison_tables(comparison_); }
  bool is_regression() const override { return comparison_.is_regression; }

  static void check_format(const Presentation& presentation) {
    presentation.check_format({"text", "json", "html"});
  }

 private:
  void render(const Presentation& presentation, const Terminal& terminal,
              TextSink& sink) const override {
    check_format(presentation);
    const std::string format = presentation.chosen_format();
    if (format == "json") return write_json(tables(), sink);
    if (format == "text")
      return sink.write(render_comparison(comparison_, terminal, presentation.top));
    write_comparison_page(comparison_, {&before_, make_charts(before_, 2)},
                          {&after_, make_charts(after_, 2)}, sink);
  }

  Comparison comparison_;
  Report before_;
  Report after_;
};

}  // namespace

std::unique_ptr<Result> make_comparison(const CompareOptions& options, Warnings& warnings) {
  Changes::check_format(options.presentation);
  const bool needs_charts = options.presentation.needs_charts();
  const auto limit = parse_limit(options.fail_above);
  const NameFilter names{options.filters.domains, Patterns(options.filters.names)};
  std::vector<Path> inputs;
  const auto load = [&](const Path& path, const std::string& run) {
    JobRequest request{options.filters, /*with_kernels_by_step=*/true, needs_charts};
    request.filters.run = run;
    return load_job({path}, request, inputs, warnings);
  };
  Job before = load(options.before, options.run_before);
  Job after = load(options.after, options.filters.run);
  // No wait is reported here, so neither are the reasons for not knowing one.
  warnings.forget(Problem::kUnmatchedCollective);
  warnings.forget(Problem::kMissingMembers);

  Comparison comparison = compare(before, after, names, limit, warnings);
  comparison.before.source = to_valid_utf8(options.before.string());
  comparison.after.source = to_valid_utf8(options.after.string());
  comparison.warnings = warnings.list();
  if (!needs_charts)
    return std::make_unique<Changes>(std::move(inputs), std::move(comparison), Report(), Report());
  return std::make_unique<Changes>(std::move(inputs), std::move(comparison),
                                   summarise(std::move(before), names),
                                   summarise(std::move(after), names));
}

ExitStatus run_compare(const CompareOptions& options) {
  bool is_regression = false;
  const auto command = [&](Warnings& warnings) {
    const auto changes = make_comparison(options, warnings);
    changes->save(options.presentation);
    is_regression = changes->is_regression();
  };
  const ExitStatus status = run_command(command).status;
  return is_regression ? ExitStatus::kRegression : status;
}

}  // namespace stepwatch::app
