#include "import/recording/importer.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <memory>
#include <system_error>

#include "base/text.h"
#include "import/profile_builder.h"
#include "import/recording/event_reader.h"
#include "import/recording/runs.h"
#include "import/recording/status_reader.h"
#include "import/step_ranges.h"

namespace stepwatch::recording {
namespace {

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
/// that has most are the rank's, unless the `leader` is known already.
void keep_one_process_of_steps(Profile& profile, std::span<RecordingIndex> indices,
                               std::optional<std::int64_t> leader, Warnings& warnings) {
  const auto process_of = [&](std::optional<ThreadIndex> thread) {
    return profile.threads[thread.value_or(0)].process.value_or(0);
  };
  // If only the last steps of each have been read, their numbers tell.
  std::map<std::int64_t, std::pair<std::size_t, StepId>> counts;
  for (const Step& step : profile.steps) {
    auto& [count, greatest] = counts[process_of(step.thread)];
    ++count;
    greatest = std::max(greatest, step.id);
  }
  if (counts.size() < 2) return;
  if (!leader)
    leader =
        std::ranges::max_element(counts, {}, [](const auto& one) { return one.second; })->first;
  std::erase_if(profile.steps, [&](const Step& step) { return process_of(step.thread) != leader; });
  for (RecordingIndex& index : indices) {
    if (process_of(index.step_thread) != leader) index.step_thread.reset();
  }
  warnings.add(Problem::kSeveralProcesses, fmt::format("process {}", *leader),
               std::ssize(counts) - 1);
}

/// Helpers such as data loaders come and go, and may be terminated, so only the process that runs
/// the steps or, without steps, the first is looked at.
void warn_about_life(std::span<const RecordingIndex> indices, Warnings& warnings) {
  const RecordingIndex* leader = &indices.front();
  for (const RecordingIndex& index : indices) {
    if (index.step_thread) leader = &index;
  }
  if (leader->file.progress().state == State::kRecording) warnings.add(Problem::kUnfinished);
}

/// Which part of a source is read.
struct Scope {
  std::size_t last_steps = 0;
  std::optional<StretchPlace> place;
  Bounds bounds;
  std::optional<std::int64_t> leader;
  /// What concerns the files as a whole is said only once, with the last stretch that is read.
  bool is_final = true;
};

Scope scope_of(const Source& source, const Choices& choices) {
  if (source.stretch.place.empty())
    return {.last_steps = choices.step_range.empty() ? choices.last_steps : 0};
  StretchPlace place = place_of(source);
  const ProcessFile leader(source.all_files()[place.leader]);
  const Bounds bounds = place.bounds(leader.clock());
  return {0, std::move(place), bounds, leader.identity().process, source.stretch.is_final};
}

/// Empty if a helper's file has given way to another's since the folder was listed.
std::optional<RecordingIndex> index_if_there(const InputPath& path, std::size_t number,
                                             bool may_vanish, const Scope& scope,
                                             LabelInterner& labels, Profile& profile,
                                             Warnings& warnings) {
  try {
    ProcessFile file(on_disk(path));
    const StretchPlace::File* part =
        scope.place && !scope.is_final ? &scope.place->files[number] : nullptr;
    Excerpt excerpt =
        part != nullptr
            ? Excerpt{std::move(file), part->chunks(), part->horizon, scope.bounds, part->has_loss}
            : make_excerpt(std::move(file), scope.last_steps, scope.bounds, warnings);
    return index_recording(std::move(excerpt), labels, profile, warnings);
  } catch (const Error&) {
    if (may_vanish && has_vanished(path)) return std::nullopt;
    throw;
  }
}

/// The first pass. It leaves out the files that hold no event.
std::vector<RecordingIndex> index_files(const Source& source, const Scope& scope,
                                        LabelInterner& labels, Profile& profile,
                                        Warnings& warnings) {
  std::vector<RecordingIndex> indices;
  std::uint64_t dropped = 0;
  const std::vector<InputPath> files = source.all_files();
  for (std::size_t i = 0; i < files.size(); ++i) {
    if (scope.place && !scope.is_final && scope.place->files[i].lanes.empty()) continue;
    Warnings found;
    std::optional<RecordingIndex> index =
        index_if_there(files[i], i, files.size() > 1, scope, labels, profile, found);
    dropped += index ? index->file.lineage().dropped_processes & INT32_MAX : 1;
    if (!index) continue;
    if (scope.is_final) warn_about_writer(index->file, found);
    std::ranges::copy(index->file.recoveries(), std::back_inserter(profile.recoveries));
    add_about(files[i].name, source, found, warnings);
    if (!index->extent) continue;
    profile.extent = hull(profile.extent, *index->extent);
    indices.push_back(std::move(*index));
  }
  if (dropped > 0 && scope.is_final)
    warnings.add(Problem::kDroppedData, "all of " + counted(dropped, "helper"));
  return indices;
}

/// A level of memory depends on all that came before.
void read_all_memory(std::span<const RecordingIndex> indices, const Scope& scope,
                     LabelInterner& labels, EventSink& sink) {
  if (!scope.place && scope.last_steps == 0) return read_memory(indices, labels, sink);
  std::vector<RecordingIndex> whole;
  for (const RecordingIndex& index : indices) whole.push_back(index_for_memory(index.file));
  read_memory(whole, labels, sink);
}

/// Steps must be known before any range is pushed, so finding them among the ranges takes a pass.
void choose_steps(std::span<const RecordingIndex> indices, LabelInterner& labels,
                  const ReadRequest& request, Profile& profile) {
  struct Finder final : EventSink {
    explicit Finder(StepRanges found) : steps(std::move(found)) {}
    void add(Batch& batch) override { steps.add(batch.ranges); }
    void finish() override {}
    StepRanges steps;
  };
  Finder finder({profile, request.choices.step_range});
  Warnings counted_later;
  for (const RecordingIndex& index : indices)
    read_annotations(index, labels, {request.parts, request.choices}, finder, counted_later);
  profile.steps = finder.steps.finish();
}

void add_processes(const Source& source, const ReadRequest& request, Profile& profile) {
  for (const InputPath& file : source.all_files()) {
    try {
      auto [status, is_whole] = read_status(on_disk(file));
      profile.processes.push_back(std::move(status));
      if (!is_whole)
        request.on_bad_file(Problem::kCutShort,
                            Error(file.name, "its latest events are missing or damaged"));
    } catch (const Error& error) {
      if (!has_vanished(file)) request.on_bad_file(Problem::kUnreadableFile, error);
    }
  }
}

void read_events(const Source& source, const ReadRequest& request, const ProfileSink& sink,
                 Warnings& warnings) {
  Profile profile{.is_extent_stated = true};
  LabelInterner labels(profile, request.choices.as_range);
  const Scope scope = scope_of(source, request.choices);
  std::vector<RecordingIndex> indices = index_files(source, scope, labels, profile, warnings);
  if (indices.empty()) return;
  if (scope.place) profile.own_steps = scope.place->steps();
  Warnings about_files;
  keep_one_process_of_steps(profile, indices, scope.leader, about_files);
  warn_about_life(indices, about_files);
  if (scope.is_final) warnings.merge(about_files);
  if (!request.choices.step_range.empty()) choose_steps(indices, labels, request, profile);
  profile.origin = origin_of(indices.front().file, source.stated_rank, profile);
  // The pass over the events has told of any damage.
  if (request.parts.has(Part::kProcessStatus) && scope.is_final) add_processes(source, {}, profile);

  const std::unique_ptr<EventSink> events = sink(profile);
  if (events == nullptr) return;
  Batch lone_marks;
  for (const RecordingIndex& index : indices)
    std::ranges::copy(index.lone_marks, std::back_inserter(lone_marks.marks));
  complete_batch(lone_marks, profile, request.parts, warnings);
  events->add(lone_marks);
  if (request.parts.has(Part::kMemory) && scope.is_final)
    read_all_memory(indices, scope, labels, *events);
  if (request.parts.has(Part::kAnnotations)) {
    for (const RecordingIndex& index : indices) {
      Warnings found;
      read_annotations(index, labels, request, *events, found);
      add_about(index.file.path(), source, found, warnings);
    }
  }
  events->finish();
}

void read_processes(const Source& source, const ReadRequest& request, const ProfileSink& sink) {
  Profile profile{.origin = {.format = "stepwatch", .rank = source.stated_rank}};
  add_processes(source, request, profile);
  if (const auto events = profile.processes.empty() ? nullptr : sink(profile)) {
    Batch none;
    events->add(none);
    events->finish();
  }
}

class RecordingImporter final : public Importer {
 public:
  RecordingImporter()
      : Importer({.name = "recording",
                  .description = "a recording with events in it",
                  .can_be_cut = true}) {}

  /// A cut or damage can have left none of its signature.
  bool probe(const FileHead& head) const override {
    return head.start().starts_with(kMagic) ||
           (!head.is_database() && claims_name(head.path().native()));
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return;
    if (request.parts.has(Part::kProcessStatus) && !request.parts.has(Part::kAnnotations))
      return read_processes(source, request, sink);
    read_events(source, request, sink, warnings);
  }

  std::optional<Cutting> cut(const Source& source, std::span<const StepId> cuts) const override {
    return cut_recording(source, cuts);
  }

  bool claims_name(std::string_view file_name) const override {
    return file_name.ends_with(kExtension);
  }
  void describe(Source& source) const override {
    if (is_recording(source)) note_header(source);
  }
  void choose(std::vector<Source>& sources, const RunChoice& choice,
              Warnings& warnings) const override {
    choose_attempt(sources, choice, warnings);
  }
};

}  // namespace

const Importer& importer() {
  static const RecordingImporter instance;
  return instance;
}

}  // namespace stepwatch::recording
