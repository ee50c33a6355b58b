// Which ranks failed first.

#include <fmt/format.h>

#include <algorithm>

#include "analysis/hang/stop.h"
#include "analysis/hang/stop_words.h"

namespace stepwatch {
namespace {

using Standings = std::vector<const Standing*>;

/// A death is dated by the last sign of life, which comes late from another host.
constexpr Nanos kSameMoment = 2'500'000'000;
constexpr Nanos kLongestLocalLag = 200'000'000;

Standings select_ranks(std::span<const Standing> ranks, auto is_wanted) {
  Standings found;
  for (const Standing& rank : ranks) {
    if (is_wanted(rank)) found.push_back(&rank);
  }
  return found;
}

std::vector<Rank> ranks_among(const Standings& ranks) {
  std::vector<Rank> numbers;
  for (const Standing* rank : ranks) numbers.push_back(rank->rank);
  return numbers;
}

bool has_failed_itself(const Standing& rank) { return rank.failed_at && !rank.wait_failed_at; }
bool has_died(const Standing& rank) {
  return rank.state == ProcessState::kDead && !rank.failed_at && !rank.wait_failed_at;
}
/// One that lives on has caught the error.
bool has_lost_peer(const Standing& rank) {
  return rank.wait_failed_at && (rank.failed_at || rank.state == ProcessState::kDead);
}

/// kMaxTime if there is none.
Nanos earliest_of(const Standings& ranks, auto time) {
  Nanos earliest = kMaxTime;
  for (const Standing* rank : ranks)
    earliest = std::min(earliest, std::optional<Nanos>(rank->*time).value_or(kMaxTime));
  return earliest;
}

std::string describe_victims(std::span<const Standing> ranks, const std::vector<Rank>& first) {
  std::string text;
  const auto add = [&](auto is_one, std::string_view one_does, std::string_view several_do) {
    const std::vector<Rank> found = ranks_among(select_ranks(ranks, [&](const Standing& rank) {
      return is_one(rank) && !std::ranges::binary_search(first, rank.rank);
    }));
    if (!found.empty())
      text += fmt::format(" {} {}.", ranks_as_subject(found),
                          found.size() == 1 ? one_does : several_do);
  };
  add(has_lost_peer, "then failed while waiting for another rank",
      "then failed while waiting for another rank");
  add(has_failed_itself, "failed later, in another way", "failed later, in other ways");
  add(has_died, "was then killed", "were then killed");
  add(
      [](const Standing& rank) {
        return is_alive(rank.state) == true && !rank.failed_at && !rank.blocking.empty();
      },
      "still waits", "still wait");
  return text;
}

Stop blame_failure(std::span<const Standing> ranks, const Standings& failed) {
  const Standing& first = **std::ranges::min_element(failed, {}, &Standing::failed_at);
  // A bug that strikes several ranks does so in one place. Their messages can differ by rank.
  const Standings alike = select_ranks(ranks, [&](const Standing& rank) {
    return has_failed_itself(rank) && rank.exception.empty() == first.exception.empty() &&
           (first.exception.empty() ? rank.exit_status == first.exit_status &&
                                          rank.failed_at <= *first.failed_at + kSameMoment
                                    : rank.stack == first.stack);
  });
  Stop stop{Stop::Kind::kCrash, ranks_among(alike), {}, first.exception};
  stop.message = ranks_as_subject(stop.ranks);
  if (first.exception.empty()) {
    stop.message += fmt::format(" exited with status {}{}.", first.exit_status, whereabouts(alike));
    stop.advice = "It left no exception, so look at the end of its log.";
  } else {
    stop.message += fmt::format(" crashed{}: {}{}", whereabouts(alike), first.exception,
                                first.exception.ends_with('.') ? "" : ".");
    stop.advice = "Begin with that exception. The errors of any other ranks only follow from it.";
  }
  stop.message += describe_victims(ranks, stop.ranks);
  return stop;
}

/// `first` are those that may have died before anything else went wrong.
Stop blame_death(std::span<const Standing> ranks, const Standings& first, Nanos wait_failed_at) {
  constexpr Nanos kLongWait = 5'000'000'000;
  const Nanos moment = earliest_of(first, &Standing::seen_at) + kSameMoment;
  const bool is_outlived =
      wait_failed_at > moment &&
      std::ranges::any_of(ranks, [&](const Standing& rank) { return rank.seen_at > moment; });
  const bool is_alone = first.size() == 1 && !first.front()->is_remote && wait_failed_at < kMaxTime;
  const bool had_waited = std::ranges::all_of(first, [](const Standing* rank) {
    return !rank->blocking.empty() && rank->seen_at - rank->moved_at > kLongWait;
  });
  const std::vector<Rank> numbers = ranks_among(first);
  const std::string who = ranks_as_subject(numbers);
  Stop stop{
      .kind = Stop::Kind::kCrash,
      .advice =
          "The launcher's log says which signal ended the process. For SIGKILL, look for the OOM "
          "killer in the host's dmesg. A rank that froze, and was killed later, looks the same."};
  if (std::ranges::any_of(first, &Standing::was_cancelled)) {
    stop.message =
        fmt::format("{} ended on request{}, as by Ctrl-C or SIGTERM.", who, whereabouts(first));
    stop.advice = "The log of the launcher or the scheduler says who asked.";
  } else if (had_waited && first.size() < ranks.size()) {
    stop.message = fmt::format("{} died in a long wait, as when NCCL times out.", who);
    if (const std::optional<Stop> hang = explain_hang(ranks, std::nullopt))
      stop.message += " If it was a time-out, the job had hung. " + hang->message;
  } else if (is_outlived || is_alone) {
    stop.ranks = numbers;
    stop.message = fmt::format("{} died first{}, with no exception.{}", who, whereabouts(first),
                               describe_victims(ranks, numbers));
  } else {
    stop.message = fmt::format(
        "{} died{}, with no exception. Either the job was ended from outside, or one rank died and "
        "its launcher ended the rest.{}",
        who, whereabouts(first), describe_victims(ranks, numbers));
  }
  return stop;
}

/// Ranks have failed in their waits, and none before.
Stop explain_lost_peers(std::span<const Standing> ranks, const Standings& victims) {
  const auto has_left = [&](Rank number) {
    const Standing& rank = *std::ranges::lower_bound(ranks, number, {}, &Standing::rank);
    return rank.state == ProcessState::kExited && !rank.failed_at;
  };
  if (std::optional<Stop> hang = explain_hang(ranks, std::nullopt);
      hang && !hang->ranks.empty() && std::ranges::all_of(hang->ranks, has_left)) {
    hang->advice = "Check that all ranks have as many batches, and leave the loop together.";
    return std::move(*hang);
  }
  const Standing& first = **std::ranges::min_element(victims, {}, &Standing::wait_failed_at);
  return {.kind = Stop::Kind::kCrash,
          .exception = first.exception,
          .message = fmt::format(
              "Cannot tell which rank is at fault: {} failed while waiting for another rank, and "
              "no recorded rank failed earlier.{}",
              name_ranks(ranks_among(victims)),
              first.exception.empty()
                  ? ""
                  : fmt::format(" The first was rank {}: {}", first.rank, first.exception)),
          .advice = std::ssize(ranks) < first.world_size
                        ? "Look at the ranks that have no recording here, and at the network."
                        : "Look at the log of the rank that failed first, and at the network."};
}

/// A handler of a signal that all ranks were sent ends those that wait in the same way.
bool has_exited_with_others(const Standing& rank, const Standings& victims) {
  return rank.exception.empty() && std::ranges::any_of(victims, [&](const Standing* other) {
           return other->exception.empty() && other->exit_status == rank.exit_status;
         });
}

}  // namespace

std::optional<Stop> explain_crash(std::span<const Standing> ranks) {
  const Standings failed = select_ranks(ranks, has_failed_itself);
  const Standings victims = select_ranks(ranks, has_lost_peer);
  Standings dead = select_ranks(ranks, has_died);
  const Nanos wait_failed_at = earliest_of(victims, &Standing::wait_failed_at);
  const Nanos died_by = saturating_add(earliest_of(dead, &Standing::seen_at), kSameMoment);
  std::erase_if(dead, [&](const Standing* rank) {
    return rank->seen_at > std::min(died_by, wait_failed_at);
  });
  // A rank may close its connections on its way out, before its exception is noted. But its
  // launcher ends the others only after that.
  const Nanos failed_at = earliest_of(failed, &Standing::failed_at);
  const bool is_death_earlier = std::ranges::any_of(dead, [&](const Standing* rank) {
    return rank->seen_at + (rank->is_remote ? kSameMoment : kLongestLocalLag) < failed_at;
  });
  if (failed.empty() || is_death_earlier) {
    if (!dead.empty()) return blame_death(ranks, dead, wait_failed_at);
    return victims.empty() ? std::nullopt : std::optional(explain_lost_peers(ranks, victims));
  }
  Stop stop = blame_failure(ranks, failed);
  if (has_exited_with_others(*failed.front(), victims)) {
    stop.ranks.clear();
    stop.message = fmt::format(
        "The ranks exited with status {} wherever they were, which suggests that all were sent a "
        "signal.",
        failed.front()->exit_status);
  }
  return stop;
}

}  // namespace stepwatch
