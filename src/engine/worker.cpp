#include "engine/worker.h"

#include <algorithm>
#include <iterator>

#include "base/parallel.h"
#include "engine/messages.h"
#include "import/discover.h"

namespace stepwatch::engine {

std::string list_files(const std::vector<Path>& paths, const Path& base) {
  Listing listing;
  listing.sources = discover(paths, listing.warnings, base);
  for (Source& source : listing.sources) source.base.clear();
  return encode(listing);
}

std::string run_task(std::string_view message, const Path& base, CommandFinder find_command) {
  Task task = decode_task(message);
  for (Wave::File& file : task.wave.files) file.source.base = base;
  const auto analysis = find_command(task.request.command).make_analysis(task.request);
  // The executor already runs as many tasks as a worker has room for.
  const auto jobs = static_cast<unsigned>(std::max<std::int64_t>(task.request.integer(kJobs), 1));
  PartialResult result{std::move(task.request)};
  if (const auto stretch = task.wave.stretch) {
    const ThreadBudget threads(jobs);
    result.stretches[stretch->index] = reduce_stretch(*analysis, std::move(task.wave), jobs);
  } else {
    result.files = map_wave(*analysis, task.wave, jobs, [](std::uintmax_t) {});
  }
  result.digests = analysis->encode();
  return encode(result);
}

std::string merge_partial_results(std::span<const std::string_view> messages,
                                  CommandFinder find_command) {
  PartialResult sum;
  std::unique_ptr<Analysis> analysis;
  for (const std::string_view message : messages) {
    PartialResult part = decode_partial_result(message);
    if (analysis == nullptr)
      analysis = find_command(part.request.command).make_analysis(part.request);
    if (!analysis->merge(part.digests)) refuse_damaged_message();
    std::ranges::move(part.files, std::back_inserter(sum.files));
    sum.stretches.merge(part.stretches);
    sum.request = std::move(part.request);
  }
  if (analysis == nullptr) throw Error("there is nothing to merge");
  sum.digests = analysis->encode();
  return encode(sum);
}

}  // namespace stepwatch::engine
