#include "app/job_loader.h"

#include <algorithm>
#include <mutex>

#include "analysis/job/waits.h"
#include "base/parallel.h"
#include "base/text.h"
#include "import/discover.h"
#include "output/console.h"

namespace stepwatch::app {
namespace {

LoadOptions options_for(const JobRequest& request) {
  return reading_options(request.filters, request.with_memory);
}

}  // namespace

void Share::merge(Share other) {
  totals.merge(std::move(other.totals));
  has_content |= other.has_content;
  std::ranges::move(other.files, std::back_inserter(files));
}

Share digest_files(const Order& order, const ProgressSink& on_progress) {
  const LoadOptions load = options_for(order.request);
  const DigestOptions options{Selection::parse(order.request.filters.steps),
                              order.request.with_kernels_by_step};
  Share share{.files = std::vector<Share::File>(order.files.size())};
  std::mutex share_mutex;
  parallel_for(order.files.size(), load.jobs, [&](std::size_t i) {
    Share::File& file = share.files[i];
    const auto reduce = [&](Profile&& profile, const Capture& capture, Warnings& about_file) {
      const bool is_empty = profile.empty();
      Digest digest = make_digest(std::move(profile), options, about_file);
      if (capture.rank) digest.totals.attribute_to(*capture.rank);
      const std::scoped_lock lock(share_mutex);
      share.has_content |= !is_empty;
      // Totals by name are the bulk of a digest, so they are merged as soon as their rank is known.
      if (capture.rank) share.totals.merge(std::exchange(digest.totals, {}));
      file.digests.push_back(std::move(digest));
    };
    file.index = order.files[i].index;
    file.outcome = read_file(order.files[i].source, load, order.databases, on_progress, reduce);
  });
  return share;
}

JobLoader::JobLoader(const std::vector<Path>& paths, std::vector<Source> sources,
                     JobRequest request, Warnings& warnings)
    : request_(std::move(request)),
      steps_(Selection::parse(request_.filters.steps)),
      where_(describe(paths)),
      loader_(std::move(sources), where_, options_for(request_), warnings),
      warnings_(&warnings),
      digests_(loader_.file_count()) {}

std::optional<Order> JobLoader::next_order() {
  Order order{request_};
  for (const std::size_t index : loader_.next_wave())
    order.files.push_back({index, loader_.source(index)});
  order.databases = loader_.databases();
  return order.files.empty() ? std::nullopt : std::optional(std::move(order));
}

void JobLoader::take(Share share) {
  totals_.merge(std::move(share.totals));
  has_content_ |= share.has_content;
  for (auto& [index, outcome, digests] : share.files) {
    if (index >= digests_.size()) throw Error("a digest is of another job");
    loader_.take(index, std::move(outcome));
    digests_[index] = std::move(digests);
  }
}

Job JobLoader::finish(std::vector<Path>& inputs) {
  std::vector<Loaded<Digest>> loaded = loader_.collect(std::move(digests_));
  std::ranges::copy(loader_.inputs(), std::back_inserter(inputs));
  check_windows(captures_of(loaded), *warnings_);
  check_one_run(captures_of(loaded), *warnings_);
  if (!has_content_) throw nothing_to_show(where_);
  std::set<StepId> selected;
  for (const auto& [capture, digest] : loaded) {
    for (const StepFigures& figures : digest.timeline.steps)
      selected.insert(figures.step.value_or(0));
  }
  check_steps(steps_, {selected.begin(), selected.end()}, captures_of(loaded), where_, *warnings_);

  std::ranges::stable_sort(loaded, {}, [](const Loaded<Digest>& one) {
    return std::pair(one.capture.steps, one.capture.time);
  });
  std::vector<CaptureDigest> windows;
  for (auto& [capture, digest] : loaded) {
    const Rank rank = capture.rank.value_or(0);
    digest.totals.attribute_to(rank);
    totals_.merge(std::move(digest.totals));
    windows.push_back({rank, to_valid_utf8(capture.source->path.string()), capture.origin,
                       std::move(digest.name_table), std::move(digest.timeline)});
  }
  Job job = assemble_job(std::move(totals_), std::move(windows));
  for (const auto& [capture, digest] : loaded) {
    if (!job.run) job.run = capture.source->run;
  }
  measure_waits(job, loader_.left_ranks_out(), *warnings_);
  return job;
}

Job load_job(const std::vector<Path>& paths, const JobRequest& request, std::vector<Path>& inputs,
             Warnings& warnings) {
  JobLoader loader(paths, discover_run(paths, {request.filters.run}, warnings), request, warnings);
  {
    ProgressBar progress(loader.total_bytes());
    while (const auto order = loader.next_order()) {
      loader.take(digest_files(*order, [&](std::uintmax_t bytes) { progress.advance(bytes); }));
    }
  }
  return loader.finish(inputs);
}

}  // namespace stepwatch::app
