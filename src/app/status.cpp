#include "app/status.h"

#include "analysis/status/find_status.h"
#include "analysis/status/status_text.h"
#include "app/loader.h"
#include "app/present.h"
#include "app/recordings.h"
#include "base/parallel.h"
#include "import/reader.h"

namespace stepwatch::app {
namespace {

JobStatus make_status(const InspectOptions& options, Warnings& warnings) {
  const Selection selection = Selection::parse(options.ranks);
  std::vector<Source> sources = find_recordings(options, /*keeps_silent=*/true, warnings);
  std::erase_if(sources, [&](const Source& one) { return !selection.contains(one.stated_rank); });
  const std::string where = describe(options.paths);
  if (sources.empty()) throw Error(where, "none of the ranks asked for is there");

  std::vector<RankWhereabouts> ranks(sources.size());
  std::vector<Warnings> found(sources.size());
  parallel_for(sources.size(), options.jobs, [&](std::size_t i) {
    ranks[i] = {sources[i].stated_rank.value_or(0), read_whereabouts(sources[i], found[i])};
  });
  for (const Warnings& of_rank : found) warnings.merge(of_rank);
  std::erase_if(ranks, [](const RankWhereabouts& rank) { return rank.processes.empty(); });
  if (ranks.empty()) throw Error(where, "no recording could be read");
  JobStatus status = find_status(ranks, selection);
  status.run = sources.front().run.value_or(RunLabel());
  status.warnings = warnings.list();
  return status;
}

}  // namespace

ExitStatus run_status(const InspectOptions& options) {
  const auto command = [&](Warnings& warnings) {
    present(make_status(options, warnings), options.presentation, status_tables, render_status);
  };
  return run_command(command).status;
}

}  // namespace stepwatch::app
