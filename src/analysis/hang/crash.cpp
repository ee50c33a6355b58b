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
  add(has_lost_peer, "then failed in a wait", "then failed in a wait");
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
  const Nanos moment = earliest_of(first, &Standing::seen_at) + kSameMoment;
  const bool is_outlived =
      wait_failed_at > moment &&
      std::ranges::any_of(ranks, [&](const Standing& rank) { return rank.seen_at > moment; });
  const bool is_alone = first.size() == 1 && !first.front()->is_remote && wait_failed_at < kMaxTime;
  const std::vector<Rank> numbers = ranks_among(first);
  Stop stop{.kind = Stop::Kind::kCrash,
            .advice =
                "The launcher's log says which signal it was. For SIGKILL, look for the OOM killer "
                "in the host's dmesg."};
  if (is_outlived || is_alone) {
    stop.ranks = numbers;
    stop.message = fmt::format("{} died first{}, with no exception.{}", ranks_as_subject(numbers),
                               whereabouts(first), describe_victims(ranks, numbers));
  } else {
    stop.message = fmt::format(
        "{} died{}, with no exception. Either the job was ended from outside, or one rank died and "
        "its launcher ended the rest.",
        ranks_as_subject(numbers), whereabouts(first));
  }
  return stop;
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
  // A rank may close its connections on its way out, before its exception is noted.
  const Nanos failed_at = earliest_of(failed, &Standing::failed_at);
  if (!failed.empty() && (dead.empty() || failed_at <= died_by))
    return blame_failure(ranks, failed);
  if (!dead.empty()) return blame_death(ranks, dead, wait_failed_at);
  if (victims.empty()) return std::nullopt;
  const Standing& first = **std::ranges::min_element(victims, {}, &Standing::wait_failed_at);
  return Stop{.kind = Stop::Kind::kCrash,
              .exception = first.exception,
              .message = fmt::format("Cannot tell which rank is at fault: {} failed in a wait, and "
                                     "no rank here failed before.",
                                     name_ranks(ranks_among(victims))),
              .advice = "Look at the ranks that have no recording here, and at the network."};
}

}  // namespace stepwatch
