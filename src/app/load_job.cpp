#include "app/load_job.h"

#include <fmt/format.h>

#include <algorithm>
#include <mutex>

#include "analyze/waits.h"
#include "app/loader.h"
#include "base/text.h"
#include "import/discover.h"

namespace stepwatch::app {
namespace {

void check_steps(const Selection& selection, const std::vector<Loaded<Digest>>& loaded,
                 const std::string& where, Warnings& warnings) {
  if (selection.is_everything()) return;
  std::vector<StepId> selected;
  std::optional<Interval> known;
  for (const auto& [capture, digest] : loaded) {
    for (const StepFigures& figures : digest.timeline.steps)
      selected.push_back(figures.step.value_or(0));
    if (const auto steps = capture.steps) known = hull(known, *steps);
  }
  if (!known) throw Error(where, "there are no steps to select from");
  if (selected.empty()) {
    throw Error(where, fmt::format("none of the steps asked for is there; they run from {} to {}",
                                   known->start, known->end));
  }
  if (const std::string absent = selection.absent_from(selected); !absent.empty()) {
    warnings.add(Problem::kNothingSelected, "step " + absent);
  }
}

}  // namespace

Job load_job(const JobRequest& request, Warnings& warnings) {
  const Filters& filters = request.filters;
  const DigestOptions options{Selection::parse(filters.steps), request.with_kernels_by_step};
  LoadOptions load{.parts = {Part::kAnnotations, Part::kActivity},
                   .as_range = Patterns(filters.as_range),
                   .ranks = Selection::parse(filters.ranks),
                   .jobs = filters.jobs};
  const std::string where = describe(request.paths);
  Loader loader(discover_run(request.paths, {filters.run}, warnings), where, std::move(load),
                warnings);

  // Totals by name are the bulk of a digest, so they are merged as soon as their rank is known.
  NameTotals totals;
  std::mutex totals_mutex;
  bool has_content = false;
  auto loaded = loader.load([&](Profile profile, const Capture& capture, Warnings& about_file) {
    const bool is_empty = profile.empty();
    Digest digest = make_digest(std::move(profile), options, about_file);
    const std::scoped_lock lock(totals_mutex);
    has_content |= !is_empty;
    if (capture.rank) totals.merge(std::exchange(digest.totals, {}), *capture.rank);
    return digest;
  });
  loader.check_not_an_input(request.output);
  check_windows(captures_of(loaded), warnings);
  check_one_run(captures_of(loaded), warnings);
  if (!has_content) {
    throw Error(
        where,
        "there are no steps, ranges or kernels; --as-range REGEX counts operators as ranges");
  }
  check_steps(options.steps, loaded, where, warnings);

  std::ranges::stable_sort(loaded, {}, [](const Loaded<Digest>& one) {
    return std::pair(one.capture.steps, one.capture.time);
  });
  std::vector<Window> windows;
  for (auto& [capture, digest] : loaded) {
    const Rank rank = capture.rank.value_or(0);
    totals.merge(std::move(digest.totals), rank);
    windows.push_back({rank, to_valid_utf8(capture.source->path.string()), capture.origin,
                       std::move(digest.legend), std::move(digest.timeline)});
  }
  Job job = assemble_job(std::move(totals), std::move(windows));
  measure_waits(job, loader.left_ranks_out(), warnings);
  return job;
}

}  // namespace stepwatch::app
