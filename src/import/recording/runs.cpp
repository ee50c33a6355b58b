#include "import/recording/runs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <tuple>
#include <utility>

#include <functional>
#include "base/error.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "base/wire.h"
#include "import/recording/attempts.h"
#include "import/recording/importer.h"
#include "import/recording/process_state.h"

namespace stepwatch::recording {
namespace {

RecordedProcess describe_process(const InputPath& path) {
  const auto header = read_header(path);
  const ProcessFile file(path, *header);
  const Lineage& lineage = file.lineage();
  const Interval lifetime = file.clock().lifetime();
  const Nanos now = std::max(wall_time(), lifetime.end);
  // A mirror has no lock, and asking for one would cost a trip to its server.
  const bool is_locked = file.progress().state == State::kRecording &&
                         file.identity().is_mirror == 0 && file.is_locked();
  const ProcessState state = find_state(file, is_locked, now - lifetime.end);
  const bool is_alive = state == ProcessState::kRunning || state == ProcessState::kSuspended;
  return {.run = file.run(),
          .host = file.host(),
          .id = file.identity().process,
          .created = header->first_anchor.wall,
          .life = {lifetime.start, is_locked ? now : lifetime.end},
          .rank = file.rank(),
          .world_size = file.world_size(),
          .launch = lineage.launch,
          .parent = lineage.parent,
          .rendezvous = {lineage.port != 0 ? text_of(lineage.address) : "", file.host(),
                         lineage.port, lineage.rendezvous_id, lineage.job_step, lineage.attempt},
          .has_recorded = file.progress().lanes > 0,
          .has_steps = file.progress().step >= 0,
          .has_failed = file.progress().state == State::kFailed,
          .is_alive = is_alive};
}

/// What a source's notes hold.
struct HeaderNotes {
  std::optional<RecordedProcess> process;
  /// Why there is none. Empty if the file has gone.
  std::string failure;
};

/// Notes may have come from another machine.
HeaderNotes notes_of(const Source& source) {
  const auto is_sound = [](const RecordedProcess& process) {
    return process.life.start >= 0 && process.life.start <= process.life.end &&
           is_valid_time(process.life.end) && process.rank.value_or(0) >= 0;
  };
  const auto notes = wire::decode<HeaderNotes>(source.notes);
  if (!notes || !is_sound(notes->process.value_or(RecordedProcess())))
    throw Error(source.path, "its listing is damaged");
  return *notes;
}

/// Equal indices are of one file.
struct Recordings {
  std::vector<Source> files;
  std::vector<RecordedProcess> processes;
};

/// Takes the recordings out of `sources`, and keeps each that can be read once.
Recordings take_recordings(std::vector<Source>& sources, Warnings& warnings) {
  const auto found = std::ranges::stable_partition(sources, std::not_fn(is_recording));
  Recordings recordings;
  std::map<std::tuple<std::string, std::int64_t, Nanos>, Path> seen;
  for (Source& source : found) {
    auto [process, failure] = notes_of(source);
    if (!failure.empty()) warnings.add(Problem::kUnreadableFile, failure);
    if (!process) continue;
    if (!process->has_recorded && process->has_failed) {
      warnings.add(Problem::kRecordingFailed, Error(source.path, "before its first event").what());
    }
    const auto [original, is_new] =
        seen.try_emplace({process->host, process->id, process->created}, source.path);
    if (is_new) {
      recordings.files.push_back(std::move(source));
      recordings.processes.push_back(std::move(*process));
    } else if (process->has_recorded) {
      warnings.add(Problem::kSupersededFile, fmt::format("{} is a copy of {}", source.path.string(),
                                                         original->second.string()));
    }
  }
  sources.erase(found.begin(), found.end());
  return recordings;
}

/// An attempt as the user sees it.
struct Candidate {
  Attempt attempt;
  RunLabel label;
  /// Those of all its processes.
  std::set<std::string_view> runs;
  bool is_alive = false;
};

using Candidates = std::vector<const Candidate*>;

/// Earliest first. Names do not depend on `keeps_silent`, so they hold for every command.
std::vector<Candidate> list_candidates(std::span<const RecordedProcess> processes,
                                       bool keeps_silent) {
  std::vector<Attempt> attempts = find_attempts(processes);
  std::map<std::string, std::vector<Nanos>> starts;
  for (const Attempt& attempt : attempts) starts[attempt.run].push_back(attempt.life.start);

  std::vector<Candidate> candidates;
  std::map<std::string, std::size_t> numbers;
  for (Attempt& attempt : attempts) {
    const std::vector<Nanos>& of_run = starts[attempt.run];
    const std::size_t number = ++numbers[attempt.run];
    Candidate candidate{
        .label = {of_run.size() > 1 ? fmt::format("{}@{}", attempt.run, number) : attempt.run,
                  attempt.life.start}};
    std::erase_if(attempt.members,
                  [&](std::size_t i) { return !processes[i].has_recorded && !keeps_silent; });
    for (const std::size_t i : attempt.members) {
      const RecordedProcess& process = processes[i];
      candidate.runs.insert(process.run);
      // A mirror seems alive for a while after a kill, but not once its successor has begun.
      const bool is_succeeded = number < of_run.size() && process.life.end < of_run[number];
      candidate.is_alive |=
          process.is_alive && process.has_steps == attempt.has_steps && !is_succeeded;
    }
    if (attempt.members.empty()) continue;
    candidate.attempt = std::move(attempt);
    candidates.push_back(std::move(candidate));
  }
  return candidates;
}

/// Latest first.
std::string list(const Candidates& candidates) {
  constexpr std::size_t kMostListed = 5;
  std::vector<std::string> names;
  for (const Candidate* one : candidates | std::views::reverse | std::views::take(kMostListed)) {
    names.push_back(one->label.display());
  }
  return fmt::format("{}{}", fmt::join(names, "; "),
                     candidates.size() > names.size() ? "; ..." : "");
}

template <class Predicate>
Candidates those_of(Candidates candidates, Predicate holds) {
  std::erase_if(candidates, [&](const Candidate* one) { return !holds(*one); });
  return candidates;
}

/// One attempt, or the attempts of one run.
Candidates find_named(const Candidates& all, std::string_view wanted) {
  const auto is_like = [&](std::string_view id) { return contains(id, wanted); };
  Candidates found = those_of(all, [&](const Candidate& one) { return one.label.id == wanted; });
  if (found.empty()) {
    found = those_of(all, [&](const Candidate& one) { return one.runs.contains(wanted); });
  }
  if (!found.empty()) return found;
  if (contains(wanted, "@")) {
    found = those_of(all, [&](const Candidate& one) { return one.label.id.ends_with(wanted); });
  }
  if (found.empty()) {
    found =
        those_of(all, [&](const Candidate& one) { return std::ranges::any_of(one.runs, is_like); });
  }
  const auto is_of_another_run = [&](const Candidate* one) {
    return one->attempt.run != found.front()->attempt.run;
  };
  if (!found.empty() && std::ranges::none_of(found, is_of_another_run)) return found;
  throw Error(fmt::format("{} run is like {}; there is {}", found.empty() ? "no" : "more than one",
                          wanted, list(found.empty() ? all : found)));
}

/// The latest, unless that is only some ranks that were restarted while the others went on.
const Candidate* latest_whole(const Candidates& candidates) {
  const Attempt& latest = candidates.back()->attempt;
  const Nanos halfway = latest.life.start + latest.life.length() / 2;
  const Candidates around = those_of(candidates, [&](const Candidate& one) {
    return one.attempt.run == latest.run && one.attempt.world_size == latest.world_size &&
           one.attempt.life.end > halfway && one.attempt.ranks.size() > latest.ranks.size();
  });
  return around.empty() ? candidates.back() : around.back();
}

const Candidate& choose(const std::vector<Candidate>& candidates, std::string_view wanted,
                        Warnings& warnings) {
  Candidates left;
  for (const Candidate& candidate : candidates) left.push_back(&candidate);
  if (!wanted.empty()) left = find_named(left, wanted);
  const Candidates alive = those_of(left, [](const Candidate& one) { return one.is_alive; });
  const Candidate* chosen = latest_whole(alive.empty() ? left : alive);
  if (chosen->attempt.is_ambiguous && (wanted.empty() || left.size() > 1)) {
    throw Error(fmt::format(
        "several jobs recorded here at once, and nothing tells which of their ranks belong "
        "together: {}. Name the files of one job, or read one part with --run. In future, give "
        "each job its own folder or STEPWATCH_RUN_ID.",
        list(those_of(left, [](const Candidate& one) { return one.attempt.is_ambiguous; }))));
  }
  std::erase(left, chosen);
  warnings.add(Problem::kOtherRuns,
               fmt::format("this is {}{}, and there is also {}", chosen->label.display(),
                           chosen->is_alive ? " and still running" : "", list(left)),
               std::ssize(left));
  return *chosen;
}

}  // namespace

void note_header(Source& source) {
  HeaderNotes notes;
  try {
    const RecordedProcess& process =
        notes.process.emplace(describe_process(on_disk(source.file())));
    // Its size and time change while the process lives.
    source.identity = wire::encode(std::pair(process.id, process.created));
  } catch (const Error& error) {
    if (!has_vanished(source.file())) notes.failure = error.what();
  }
  source.notes = wire::encode(notes);
}

void choose_attempt(std::vector<Source>& sources, const RunChoice& choice, Warnings& warnings) {
  const std::string_view wanted = choice.id;
  const Recordings recordings = take_recordings(sources, warnings);
  const std::vector<RecordedProcess>& processes = recordings.processes;
  const std::vector<Candidate> candidates = list_candidates(processes, choice.keeps_silent);
  if (candidates.empty()) {
    if (!wanted.empty()) throw Error(fmt::format("there is no recording of the run {}", wanted));
    return;
  }

  const Candidate& chosen = choose(candidates, wanted, warnings);
  std::vector<std::size_t> members = chosen.attempt.members;
  sort_rows(members, {},
            [&](std::size_t i) { return std::pair(processes[i].rank, processes[i].life.start); });
  const bool has_ranks = processes[members.back()].rank.has_value();
  std::optional<Rank> previous;
  for (const std::size_t i : members) {
    const Source& file = recordings.files[i];
    if (!processes[i].rank && has_ranks) {
      if (!processes[i].has_recorded) continue;
      warnings.add(Problem::kSkippedFile,
                   Error(file.path, "its process has no rank, and others have").what());
    } else if (const Rank rank = processes[i].rank.value_or(0);
               std::exchange(previous, rank) == rank && sources.back().place == file.place) {
      sources.back().more_paths.push_back(file.path);
      sources.back().size += file.size;
    } else {
      sources.push_back({.path = file.path,
                         .importer = file.importer,
                         .size = file.size,
                         .stated_rank = rank,
                         .run = chosen.label,
                         .place = file.place,
                         .base = file.base});
    }
  }
}

}  // namespace stepwatch::recording
