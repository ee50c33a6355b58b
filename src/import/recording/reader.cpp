#include "import/recording/reader.h"

#include <fmt/format.h>

#include <algorithm>
#include <memory>
#include <system_error>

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

/// Helpers such as data loaders come and go, and mostly end without a word, so only the processes
/// that run steps or, without steps, the first are looked at.
void warn_about_lives(std::span<const Survey> surveys, Warnings& warnings) {
  std::vector<const ProcessFile*> leaders;
  for (const Survey& survey : surveys) {
    if (survey.step_thread) leaders.push_back(&survey.file);
  }
  if (leaders.size() > 1) {
    warnings.add(Problem::kSeveralProcesses,
                 fmt::format("processes {} and {}", leaders[0]->identity().process,
                             leaders[1]->identity().process),
                 std::ssize(leaders) - 1);
  }
  if (leaders.empty()) leaders.push_back(&surveys.front().file);
  if (leaders.back()->progress().state == State::kRecording) warnings.add(Problem::kUnfinished);
}

}  // namespace

std::optional<Profile> read(const Source& source, const ReadRequest& request, Warnings& warnings) {
  if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return std::nullopt;
  Profile profile;
  const auto surveyed = std::make_shared<Surveyed>();
  surveyed->vocabulary.write_to(profile);
  std::optional<Interval> extent;
  for (const Path& path : source.all_paths()) {
    Warnings found;
    Survey one = survey(ProcessFile(path), surveyed->vocabulary, profile, found);
    warn_about_writer(one.file, found);
    std::ranges::copy(one.file.recoveries(), std::back_inserter(profile.recoveries));
    add_about(path, source, found, warnings);
    if (!one.extent) continue;
    extent = hull(extent, *one.extent);
    surveyed->surveys.push_back(std::move(one));
  }
  if (!extent) return std::nullopt;
  warn_about_lives(surveyed->surveys, warnings);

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
