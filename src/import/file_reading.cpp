#include "import/file_reading.h"

#include <fmt/format.h>

#include <algorithm>

#include "import/placement.h"

namespace stepwatch {
namespace {

class FileReader {
 public:
  FileReader(const Importer& importer, const Source& source, const ReadOptions& options,
             const Superseding& superseding)
      : importer_(&importer), source_(&source), options_(&options), superseding_(&superseding) {}

  FileOutcome read(const ProgressSink& on_progress, const CaptureSink& sink) {
    if (is_superseded_whole()) return {};
    const ReadRequest request{
        .parts = options_->parts,
        .choices = options_->choices,
        .wants_rank = [&](Rank rank) { return wants(number({.rank = rank}).value_or(rank)); },
        .on_progress = on_progress,
        .on_bad_file = [&](Problem problem,
                           const Error& error) { outcome_.warnings.add(problem, error.what()); }};
    try {
      importer_->read(
          *source_, request, [&](Profile& profile) { return take(profile, sink); }, about_events_);
      const bool was_passed_over = outcome_.captures.empty() && outcome_.unread_ranks.size() == 1;
      if (!was_passed_over) outcome_.warnings.merge(about_events_, source_->path.string());
    } catch (const NotAProfile& error) {
      outcome_.is_profile = false;
      if (source_->is_explicit) outcome_.warnings.add(Problem::kSkippedFile, error.what());
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      // Nothing was lost if the rank was not asked for.
      const auto rank = number({.rank = source_->stated_rank});
      if (!rank || options_->ranks.contains(rank)) give_up(error);
    }
    return std::move(outcome_);
  }

 private:
  bool is_supplement() const { return !importer_->traits().supplements.empty(); }

  bool is_superseded_whole() const {
    const Path& folder = source_->surroundings.capture_folder;
    return !is_supplement() && !folder.empty() && superseding_->capture_folders.contains(folder);
  }

  /// The name of a file with several profiles says nothing of their ranks.
  std::optional<Rank> named_rank(const Origin& origin) const {
    return origin.part ? std::nullopt : source_->surroundings.named_rank;
  }

  /// The rank in the whole job.
  std::optional<Rank> number(const Origin& origin) {
    const auto named = named_rank(origin);
    const auto own = named && (options_->prefers_named_rank || !origin.rank) ? named : origin.rank;
    if (!own) return std::nullopt;
    outcome_.own_ranks.emplace(*own, replica_of(origin, *source_));
    return saturating_add(*own, first_rank_of(origin, *source_));
  }

  bool wants(Rank rank) {
    const auto better = superseding_->of_rank.find(rank);
    if (better != superseding_->of_rank.end() && !is_supplement()) {
      outcome_.warnings.add(Problem::kSupersededFile,
                            fmt::format("{} is not used, because {} has the same rank",
                                        source_->path.string(), better->second));
    } else if (options_->ranks.contains(rank)) {
      return true;
    }
    outcome_.unread_ranks.insert(rank);
    return false;
  }

  std::unique_ptr<EventSink> take(Profile& profile, const CaptureSink& sink) {
    if (source_->placement.left_out.contains(profile.origin.part.value_or(0))) return nullptr;
    place(profile, *source_);
    Capture capture = describe_capture(*source_, profile);
    capture.id.second = static_cast<std::uint32_t>(outcome_.captures.size());
    capture.rank = number(profile.origin);
    if (capture.rank && !wants(*capture.rank)) return nullptr;
    if (!capture.rank && (is_supplement() || profile.empty())) {
      about_events_.add(Problem::kSkippedFile, is_supplement()
                                                   ? "it does not say which rank it belongs to"
                                                   : "it has no rank, steps, ranges or kernels");
      return nullptr;
    }
    if (const auto stated = profile.origin.rank;
        stated && named_rank(profile.origin).value_or(*stated) != stated) {
      about_events_.add(
          Problem::kRankConflict,
          fmt::format("its metadata says {} and its name {}; it counts as {}", *stated,
                      source_->surroundings.named_rank.value_or(0), capture.rank.value_or(0)));
    }
    for (const NameId name : profile.chosen_names) {
      const auto& [as_range, step_range, communication, last_steps] = options_->choices;
      for (const Patterns* patterns : {&as_range, &step_range, &communication}) {
        const std::vector<std::string> found = patterns->expressions_in(profile.names[name]);
        outcome_.matched.insert(found.begin(), found.end());
      }
    }
    // The base of a trace's times can come last, and then it went with the cut.
    if (about_events_.lost_input()) capture.time.reset();
    return after_finish(sink(profile, capture, about_events_),
                        [this, capture] { outcome_.captures.push_back(capture); });
  }

  void give_up(const Error& error) {
    outcome_.warnings.add(Problem::kUnreadableFile, error.what());
    if (const auto rank = number({.rank = source_->stated_rank}))
      outcome_.unread_ranks.insert(*rank);
  }

  const Importer* importer_;
  const Source* source_;
  const ReadOptions* options_;
  const Superseding* superseding_;
  Warnings about_events_;
  FileOutcome outcome_;
};

}  // namespace

FileOutcome cut_file(const Importer& importer, const Source& source, std::span<const StepId> cuts) {
  try {
    return {.cutting = importer.cut(source, cuts)};
  } catch (const Error&) {
    return {};
  }
}

FileOutcome read_file(const Importer& importer, const Source& source, const ReadOptions& options,
                      const Superseding& superseding, const ProgressSink& on_progress,
                      const CaptureSink& sink) {
  std::uintmax_t unreported = source.size;
  const auto report = [&](std::uintmax_t bytes) {
    bytes = std::min(bytes, unreported);
    unreported -= bytes;
    on_progress(bytes);
  };
  FileOutcome outcome = FileReader(importer, source, options, superseding).read(report, sink);
  report(unreported);
  return outcome;
}

}  // namespace stepwatch
