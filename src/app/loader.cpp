#include "app/loader.h"

#include <fmt/format.h>

#include <algorithm>
#include <new>
#include <system_error>

#include "base/parallel.h"
#include "import/discover.h"
#include "output/console.h"

namespace stepwatch::app {

std::string describe(const std::vector<Path>& paths) {
  const std::string first = paths.front().string();
  return paths.size() == 1 ? first : fmt::format("{} and {} more", first, paths.size() - 1);
}

Error nothing_to_show(const std::string& where) {
  return {where,
          "there are no steps, ranges or kernels; --as-range REGEX counts operators as ranges"};
}

void check_not_a_recording(const Path& output) {
  if (is_recording(output)) throw UsageError(output, "is a recording, and would be overwritten");
}

void check_not_an_input(const Path& output, std::span<const Path> inputs) {
  std::error_code ignored;
  if (!std::filesystem::exists(output, ignored)) return;
  check_not_a_recording(output);
  for (const Path& input : inputs) {
    if (std::filesystem::equivalent(output, input, ignored)) {
      throw UsageError(output, "is one of the inputs, and would be overwritten");
    }
  }
}

void check_steps(const Selection& selection, const std::vector<StepId>& selected,
                 std::span<Capture* const> captures, const std::string& where, Warnings& warnings) {
  if (selection.is_everything()) return;
  std::optional<Interval> known;
  for (const Capture* capture : captures) {
    if (const auto steps = capture->steps) known = hull(known, *steps);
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

Loader::Loader(std::vector<Source> sources, std::string where, LoadOptions options,
               Warnings& warnings)
    : where_(std::move(where)), options_(std::move(options)), warnings_(&warnings) {
  for (Source& source : sources) files_.push_back({.source = std::move(source)});
}

void Loader::read_all(const Consumer& consume) {
  std::uintmax_t total_bytes = 0;
  for (const File& file : files_) total_bytes += file.source.size;
  ProgressBar progress(total_bytes);

  // Databases go first, so that JSON is read only for the ranks that have no sound database.
  for (const Container container :
       {Container::kDatabase, Container::kJson, Container::kRecording}) {
    std::vector<std::size_t> wave;
    for (std::size_t i = 0; i < files_.size(); ++i) {
      if (files_[i].source.container == container) wave.push_back(i);
    }
    parallel_for(wave.size(), options_.jobs, [&](std::size_t i) {
      std::uintmax_t unreported = files_[wave[i]].source.size;
      const auto report = [&](std::uintmax_t bytes) {
        progress.advance(std::min(bytes, unreported));
        unreported -= std::min(bytes, unreported);
      };
      read_file(wave[i],
                {.parts = options_.parts, .as_range = options_.as_range, .on_progress = report},
                consume);
      report(unreported);
    });
    for (const std::size_t i : container == Container::kDatabase ? wave : decltype(wave){}) {
      for (const Capture& capture : files_[i].captures) {
        if (capture.rank) database_of_rank_.emplace(*capture.rank, capture.source);
        database_folders_.insert(capture.source->capture_folder);
      }
    }
  }
  finish();
}

std::optional<Rank> Loader::rank_of(const File& file, std::optional<Rank> stated) const {
  const auto named = file.source.named_rank;
  return named && (options_.prefer_named_rank || !stated) ? named : stated;
}

bool Loader::wants(File& file, Rank rank) const {
  const auto database = database_of_rank_.find(rank);
  if (database != database_of_rank_.end()) {
    file.warnings.add(Problem::kSupersededFile,
                      fmt::format("{} gives way to the database {}", file.source.path.string(),
                                  database->second->path.string()));
  } else if (options_.ranks.contains(rank)) {
    return true;
  }
  file.unread_ranks.insert(rank);
  return false;
}

void Loader::read_file(std::size_t index, ReadRequest request, const Consumer& consume) {
  File& file = files_[index];
  const Source& source = file.source;
  if (!source.capture_folder.empty() && database_folders_.contains(source.capture_folder)) return;

  Warnings about_events;
  request.wants_rank = [&](Rank rank) { return wants(file, rank_of(file, rank).value_or(rank)); };
  const auto take = [&](Profile&& profile) {
    Capture capture = describe_capture(source, profile);
    capture.rank = rank_of(file, profile.origin.rank);
    if (capture.rank && !wants(file, *capture.rank)) return;
    if (!capture.rank && profile.empty()) {
      about_events.add(Problem::kSkippedFile, "it has no rank, steps, ranges or kernels");
      return;
    }
    if (const auto stated = profile.origin.rank;
        stated && source.named_rank.value_or(*stated) != stated) {
      about_events.add(Problem::kRankConflict,
                       fmt::format("its metadata says {} and its name {}; it counts as {}", *stated,
                                   source.named_rank.value_or(0), capture.rank.value_or(0)));
    }
    // The base of a trace's times can come last, and then it went with the cut.
    if (about_events.lost_input()) capture.time.reset();
    consume(index, std::move(profile), capture, about_events);
    file.captures.push_back(std::move(capture));
  };

  const auto give_up = [&](const Error& error) {
    file.warnings.add(Problem::kUnreadableFile, error.what());
    if (const auto rank = rank_of(file, source.stated_rank)) file.unread_ranks.insert(*rank);
  };
  try {
    read_source(source, request, take, about_events);
    if (file.unread_ranks.empty() || !file.captures.empty() || file.unread_ranks.size() > 1) {
      file.warnings.merge(about_events, source.path.string());
    }
  } catch (const NotAProfile& error) {
    file.is_profile = false;
    if (source.is_explicit) file.warnings.add(Problem::kSkippedFile, error.what());
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    // Nothing was lost if the rank was not asked for.
    const auto rank = rank_of(file, source.stated_rank);
    if (!rank || options_.ranks.contains(rank)) give_up(error);
  } catch (const std::bad_alloc&) {
    give_up(Error(source.path, "out of memory; fewer --jobs need less"));
  }
}

void Loader::finish() {
  std::vector<Capture*> captures;
  std::set<Rank> unread;
  for (File& file : files_) {
    warnings_->merge(file.warnings);
    unread.merge(file.unread_ranks);
    for (Capture& capture : file.captures) captures.push_back(&capture);
  }
  number_unranked(captures, unread, *warnings_);

  std::vector<Rank> present(unread.begin(), unread.end());
  bool any_selected = false;
  for (const Capture* capture : captures) {
    present.push_back(capture->rank.value_or(0));
    any_selected |= options_.ranks.contains(capture->rank);
  }
  left_ranks_out_ = warnings_->lost_input() || std::ranges::any_of(present, [&](Rank rank) {
                      return !options_.ranks.contains(rank);
                    });
  if (!any_selected) {
    if (warnings_->lost_input()) throw Error(where_, "no profile could be read");
    if (present.empty()) {
      throw Error(
          where_,
          "no profile found (a recording with events in it, an Ascend database, or a Kineto or "
          "Ascend trace)");
    }
    throw Error(where_,
                fmt::format("none of the ranks asked for is there, only {}", format_ids(present)));
  }
  if (const std::string absent = options_.ranks.absent_from(present); !absent.empty()) {
    warnings_->add(Problem::kNothingSelected, "rank " + absent);
  }
}

std::vector<Path> Loader::inputs() const {
  std::vector<Path> paths;
  for (const File& file : files_) {
    if (file.is_profile && file.source.size > 0)
      paths.push_back(std::filesystem::absolute(file.source.path));
  }
  return paths;
}

}  // namespace stepwatch::app
