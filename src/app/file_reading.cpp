#include "app/file_reading.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>

namespace stepwatch::app {
namespace {

class FileReader {
 public:
  FileReader(const Source& source, const LoadOptions& options, const Databases& databases)
      : source_(&source), options_(&options), databases_(&databases) {}

  FileOutcome read(const ProgressSink& on_progress, const ProfileConsumer& consume) {
    const ReadRequest request{
        .parts = options_->parts,
        .as_range = options_->as_range,
        .wants_rank = [&](Rank rank) { return wants(rank_of(rank).value_or(rank)); },
        .on_progress = on_progress};
    try {
      read_source(
          *source_, request, [&](Profile&& profile) { take(std::move(profile), consume); },
          about_events_);
      const bool was_passed_over = outcome_.captures.empty() && outcome_.unread_ranks.size() == 1;
      if (!was_passed_over) outcome_.warnings.merge(about_events_, source_->path.string());
    } catch (const NotAProfile& error) {
      outcome_.is_profile = false;
      if (source_->is_explicit) outcome_.warnings.add(Problem::kSkippedFile, error.what());
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      // Nothing was lost if the rank was not asked for.
      const auto rank = rank_of(source_->stated_rank);
      if (!rank || options_->ranks.contains(rank)) give_up(error);
    } catch (const std::bad_alloc&) {
      give_up(Error(source_->path, "out of memory; fewer --jobs need less"));
    }
    return std::move(outcome_);
  }

 private:
  std::optional<Rank> rank_of(std::optional<Rank> stated) const {
    const auto named = source_->named_rank;
    return named && (options_->prefer_named_rank || !stated) ? named : stated;
  }

  bool wants(Rank rank) {
    const auto database = databases_->of_rank.find(rank);
    if (database != databases_->of_rank.end()) {
      outcome_.warnings.add(Problem::kSupersededFile,
                            fmt::format("{} gives way to the database {}", source_->path.string(),
                                        database->second.string()));
    } else if (options_->ranks.contains(rank)) {
      return true;
    }
    outcome_.unread_ranks.insert(rank);
    return false;
  }

  void take(Profile profile, const ProfileConsumer& consume) {
    Capture capture = describe_capture(*source_, profile);
    capture.rank = rank_of(profile.origin.rank);
    if (capture.rank && !wants(*capture.rank)) return;
    if (!capture.rank && profile.empty()) {
      about_events_.add(Problem::kSkippedFile, "it has no rank, steps, ranges or kernels");
      return;
    }
    if (const auto stated = profile.origin.rank;
        stated && source_->named_rank.value_or(*stated) != stated) {
      about_events_.add(
          Problem::kRankConflict,
          fmt::format("its metadata says {} and its name {}; it counts as {}", *stated,
                      source_->named_rank.value_or(0), capture.rank.value_or(0)));
    }
    for (const NameId name : profile.chosen_names) {
      const std::vector<std::string> found = options_->as_range.expressions_in(profile.names[name]);
      outcome_.matched.insert(found.begin(), found.end());
    }
    // The base of a trace's times can come last, and then it went with the cut.
    if (about_events_.lost_input()) capture.time.reset();
    consume(std::move(profile), capture, about_events_);
    outcome_.captures.push_back(std::move(capture));
  }

  void give_up(const Error& error) {
    outcome_.warnings.add(Problem::kUnreadableFile, error.what());
    if (const auto rank = rank_of(source_->stated_rank)) outcome_.unread_ranks.insert(*rank);
  }

  const Source* source_;
  const LoadOptions* options_;
  const Databases* databases_;
  Warnings about_events_;
  FileOutcome outcome_;
};

}  // namespace

FileOutcome read_file(const Source& source, const LoadOptions& options, const Databases& databases,
                      const ProgressSink& on_progress, const ProfileConsumer& consume) {
  std::uintmax_t unreported = source.size;
  const auto report = [&](std::uintmax_t bytes) {
    bytes = std::min(bytes, unreported);
    unreported -= bytes;
    on_progress(bytes);
  };
  FileOutcome outcome;
  if (source.capture_folder.empty() || !databases.folders.contains(source.capture_folder)) {
    outcome = FileReader(source, options, databases).read(report, consume);
  }
  report(unreported);
  return outcome;
}

}  // namespace stepwatch::app
