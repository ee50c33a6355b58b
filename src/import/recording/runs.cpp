#include "import/recording/runs.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "format/environment.h"
#include "import/recording/process_file.h"

namespace stepwatch::recording {
namespace {

/// More than the clocks of one cluster differ.
constexpr Nanos kLongestClockSkew = 60'000'000'000;

struct Member {
  Source source;
  std::optional<Rank> rank;
  Nanos start = 0;
  bool has_recorded = false;
};

struct Run {
  /// Several, where its processes each made one up.
  std::vector<std::string> ids;
  std::optional<Interval> time;
  std::set<Rank> ranks;
  std::optional<std::int64_t> world_size;
  std::vector<Member> members;

  Interval span() const { return time.value_or(Interval{}); }
};

/// Without a launcher's id, the ranks of one job each make up their own. They are known by running
/// at the same time, and by no rank being there twice.
bool are_one_job(const Run& a, const Run& b, Nanos slack) {
  const auto is_made_up = [](const Run& run) {
    return run.ids.front().starts_with(environment::kMadeUpRun);
  };
  return is_made_up(a) && is_made_up(b) && b.span().start <= a.span().end + slack &&
         (!a.ranks.empty() || !b.ranks.empty()) &&
         (slack == 0 || (!a.ranks.empty() && !b.ranks.empty())) &&
         (!a.world_size || !b.world_size || a.world_size == b.world_size) &&
         std::ranges::none_of(b.ranks, [&](Rank rank) { return a.ranks.contains(rank); });
}

void absorb(Run& run, Run other) {
  std::ranges::move(other.ids, std::back_inserter(run.ids));
  std::ranges::move(other.members, std::back_inserter(run.members));
  run.time = hull(run.time, other.span());
  run.ranks.merge(other.ranks);
  if (!run.world_size) run.world_size = other.world_size;
}

/// `runs` are in the order of their starts, and stay so.
std::vector<Run> join(std::vector<Run> runs, Nanos slack) {
  std::vector<Run> joined;
  for (Run& run : runs) {
    const auto same = std::ranges::find_if(joined.rbegin(), joined.rend(), [&](const Run& earlier) {
      return are_one_job(earlier, run, slack);
    });
    if (same != joined.rend()) {
      absorb(*same, std::move(run));
    } else {
      joined.push_back(std::move(run));
    }
  }
  return joined;
}

/// Earliest first.
std::vector<Run> find_runs(std::vector<Source> recordings, bool keeps_silent, Warnings& warnings) {
  std::map<std::string, Run> by_id;
  std::map<std::tuple<std::string, std::int64_t, Nanos>, Path> seen;
  for (Source& source : recordings) {
    const RecordedProcess process = source.recorded.value_or(RecordedProcess());
    if (!process.has_recorded && process.has_failed) {
      warnings.add(Problem::kRecordingFailed, Error(source.path, "before its first event").what());
    }
    if (!process.has_recorded && !keeps_silent) continue;
    const auto [original, is_new] =
        seen.try_emplace({process.host, process.id, process.created}, source.path);
    if (!is_new) {
      warnings.add(Problem::kSupersededFile, fmt::format("{} is a copy of {}", source.path.string(),
                                                         original->second.string()));
      continue;
    }
    Run& run = by_id[process.run];
    run.ids = {process.run};
    run.time = hull(run.time, process.life);
    if (process.rank) run.ranks.insert(*process.rank);
    if (process.rank && !run.world_size) run.world_size = process.world_size;
    run.members.push_back(
        {std::move(source), process.rank, process.life.start, process.has_recorded});
  }
  std::vector<Run> runs;
  for (auto& [id, run] : by_id) runs.push_back(std::move(run));
  std::ranges::stable_sort(runs, {}, [](const Run& run) { return run.span().start; });
  return join(join(std::move(runs), 0), kLongestClockSkew);
}

/// Latest first.
std::string list_ids(std::span<const Run> runs) {
  constexpr std::size_t kMostListed = 5;
  std::vector<std::string_view> ids;
  for (auto run = runs.rbegin(); run != runs.rend() && ids.size() < kMostListed; ++run) {
    ids.emplace_back(run->ids.front());
  }
  return fmt::format("{}{}", fmt::join(ids, ", "), runs.size() > ids.size() ? ", ..." : "");
}

Run& choose(std::vector<Run>& runs, std::string_view wanted, Warnings& warnings) {
  if (wanted.empty()) {
    warnings.add(Problem::kOtherRuns,
                 fmt::format("this is {}, after {}", runs.back().ids.front(),
                             list_ids(std::span(runs).first(runs.size() - 1))),
                 std::ssize(runs) - 1);
    return runs.back();
  }
  std::vector<Run*> matches;
  for (Run& run : runs) {
    if (std::ranges::count(run.ids, wanted) > 0) return run;
    const auto matches_part = [&](const std::string& id) { return contains(id, wanted); };
    if (std::ranges::any_of(run.ids, matches_part)) matches.push_back(&run);
  }
  if (matches.size() == 1) return *matches.front();
  throw Error(fmt::format("{} run is like {}; there is {}",
                          matches.empty() ? "no" : "more than one", wanted, list_ids(runs)));
}

}  // namespace

void read_headers(std::vector<Source>& sources, Warnings& warnings) {
  for (Source& source : sources) {
    if (source.container != Container::kRecording) continue;
    check_interruption();
    try {
      const auto header = read_header(source.path);
      const ProcessFile file(source.path, *header);
      source.recorded = {file.run(),
                         file.host(),
                         file.identity().process,
                         header->first_anchor.wall,
                         file.clock().lifetime(),
                         file.rank(),
                         file.world_size(),
                         file.progress().lanes > 0,
                         file.progress().state == State::kFailed};
    } catch (const Error& error) {
      warnings.add(Problem::kUnreadableFile, error.what());
    }
  }
  std::erase_if(sources, [](const Source& one) {
    return one.container == Container::kRecording && !one.recorded;
  });
}

void choose_run(std::vector<Source>& sources, std::string_view wanted, bool keeps_silent,
                Warnings& warnings) {
  const auto others = std::ranges::stable_partition(
      sources, [](const Source& source) { return source.container != Container::kRecording; });
  std::vector<Source> recordings(others.begin(), others.end());
  sources.erase(others.begin(), others.end());
  std::vector<Run> runs = find_runs(std::move(recordings), keeps_silent, warnings);
  if (runs.empty()) {
    if (!wanted.empty()) throw Error(fmt::format("there is no recording of the run {}", wanted));
    return;
  }

  Run& run = choose(runs, wanted, warnings);
  std::ranges::stable_sort(run.members, {},
                           [](const Member& one) { return std::pair(one.rank, one.start); });
  std::optional<Rank> previous;
  for (Member& member : run.members) {
    if (!member.rank && !run.ranks.empty()) {
      if (!member.has_recorded) continue;
      warnings.add(Problem::kSkippedFile,
                   Error(member.source.path, "its process has no rank, and others have").what());
    } else if (const Rank rank = member.rank.value_or(0);
               std::exchange(previous, rank) == rank &&
               sources.back().place == member.source.place) {
      sources.back().more_paths.push_back(member.source.path);
      sources.back().size += member.source.size;
    } else {
      sources.push_back({.path = member.source.path,
                         .container = Container::kRecording,
                         .size = member.source.size,
                         .stated_rank = rank,
                         .place = member.source.place});
    }
  }
}

}  // namespace stepwatch::recording
