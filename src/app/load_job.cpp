#include "app/load_job.h"

#include <algorithm>
#include <mutex>

#include "analyze/waits.h"
#include "app/loader.h"
#include "base/text.h"
#include "import/discover.h"

namespace stepwatch::app {

Job load_job(const JobRequest& request, std::vector<Path>& inputs, Warnings& warnings) {
  const Filters& filters = request.filters;
  const DigestOptions options{Selection::parse(filters.steps), request.with_kernels_by_step};
  LoadOptions load{.parts = {Part::kAnnotations, Part::kActivity},
                   .as_range = Patterns(filters.as_range),
                   .ranks = Selection::parse(filters.ranks),
                   .jobs = filters.jobs};
  if (request.with_memory) load.parts.add({Part::kMemory});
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
  std::ranges::copy(loader.inputs(), std::back_inserter(inputs));
  check_windows(captures_of(loaded), warnings);
  check_one_run(captures_of(loaded), warnings);
  if (!has_content) throw nothing_to_show(where);
  std::set<StepId> selected;
  for (const auto& [capture, digest] : loaded) {
    for (const StepFigures& figures : digest.timeline.steps)
      selected.insert(figures.step.value_or(0));
  }
  check_steps(options.steps, {selected.begin(), selected.end()}, captures_of(loaded), where,
              warnings);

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
