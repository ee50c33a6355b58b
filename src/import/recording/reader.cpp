#include "import/recording/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <system_error>

#include "base/text.h"
#include "import/recording/bulk.h"

namespace stepwatch::recording {
namespace {

struct Surveyed {
  Vocabulary vocabulary;
  std::vector<Survey> surveys;
};

/// The caller puts the name of the source's first file before each warning.
void add_about(const Path& file, const Source& source, const Warnings& found, Warnings& warnings) {
  warnings.merge(found, file == source.path ? "" : "with " + file.filename().string());
}

void warn_about_writer(const ProcessFile& file, Warnings& warnings) {
  const Progress& progress = file.progress();
  if (progress.state == State::kFailed) {
    warnings.add(Problem::kRecordingFailed, std::generic_category().message(progress.code));
  }
  warnings.add(Problem::kTooManyThreads, {},
               static_cast<std::int64_t>(progress.lost_calls & (INT64_MAX >> 16)));
}

/// A child that runs steps beside its parent would cut up the parent's. The steps of the process
/// that has most are the rank's.
void keep_one_process_of_steps(Profile& profile, std::span<Survey> surveys, Warnings& warnings) {
  const auto process_of = [&](std::optional<ThreadIndex> thread) {
    return profile.threads[thread.value_or(0)].process.value_or(0);
  };
  std::map<std::int64_t, std::size_t> counts;
  for (const Step& step : profile.steps) ++counts[process_of(step.thread)];
  if (counts.size() < 2) return;
  const std::int64_t leader =
      std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
  std::erase_if(profile.steps, [&](const Step& step) { return process_of(step.thread) != leader; });
  for (Survey& survey : surveys) {
    if (process_of(survey.step_thread) != leader) survey.step_thread.reset();
  }
  warnings.add(Problem::kSeveralProcesses, fmt::format("process {}", leader),
               std::ssize(counts) - 1);
}

/// Helpers such as data loaders come and go, and may be terminated, so only the process that runs
/// the steps or, without steps, the first is looked at.
void warn_about_life(std::span<const Survey> surveys, Warnings& warnings) {
  const Survey* leader = &surveys.front();
  for (const Survey& survey : surveys) {
    if (survey.step_thread) leader = &survey;
  }
  if (leader->file.progress().state == State::kRecording) warnings.add(Problem::kUnfinished);
}

/// Empty if a helper's file has given way to another's since the folder was listed.
std::optional<Survey> survey_if_there(const Path& path, bool may_vanish, Vocabulary& vocabulary,
                                      Profile& profile, Warnings& warnings) {
  try {
    return survey(ProcessFile(path), vocabulary, profile, warnings);
  } catch (const Error&) {
    if (may_vanish && has_vanished(path)) return std::nullopt;
    throw;
  }
}

}  // namespace

std::optional<Profile> read(const Source& source, const ReadRequest& request, Warnings& warnings) {
  if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return std::nullopt;
  Profile profile;
  const auto surveyed = std::make_shared<Surveyed>();
  surveyed->vocabulary.write_to(profile);
  surveyed->vocabulary.choose_launches(request.as_range);
  std::optional<Interval> extent;
  std::uint64_t dropped = 0;
  for (const Path& path : source.all_paths()) {
    Warnings found;
    std::optional<Survey> surveyed_file =
        survey_if_there(path, !source.more_paths.empty(), surveyed->vocabulary, profile, found);
    dropped += surveyed_file ? surveyed_file->file.lineage().dropped_processes & INT32_MAX : 1;
    if (!surveyed_file) continue;
    Survey& one = *surveyed_file;
    warn_about_writer(one.file, found);
    std::ranges::copy(one.file.recoveries(), std::back_inserter(profile.recoveries));
    add_about(path, source, found, warnings);
    if (!one.extent) continue;
    extent = hull(extent, *one.extent);
    surveyed->surveys.push_back(std::move(one));
  }
  if (dropped > 0) {
    warnings.add(Problem::kDroppedData, "all of " + counted(dropped, "helper"));
  }
  if (!extent) return std::nullopt;
  keep_one_process_of_steps(profile, surveyed->surveys, warnings);
  warn_about_life(surveyed->surveys, warnings);

  const ProcessFile& first = surveyed->surveys.front().file;
  profile.origin = {.format = "stepwatch",
                    .rank = source.stated_rank,
                    .world_size = first.world_size(),
                    .host = first.host()};
  const auto read_bulk = [surveyed, &source, &request, &warnings](Profile& whole,
                                                                  const BatchSink& sink) {
    auto& [vocabulary, surveys] = *surveyed;
    vocabulary.write_to(whole);
    if (request.parts.has(Part::kMemory)) read_memory(surveys, vocabulary, sink);
    if (!request.parts.has(Part::kAnnotations)) return;
    for (const Survey& one : surveys) {
      Warnings found;
      read_annotations(one, vocabulary, sink, request.on_progress, found);
      add_about(one.file.path(), source, found, warnings);
    }
  };
  profile.bulk = {*extent, read_bulk};
  return profile;
}

}  // namespace stepwatch::recording
