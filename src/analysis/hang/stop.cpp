#include "analysis/hang/stop.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/units.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

constexpr Nanos kLeastHang = 5'000'000'000;
/// Before there is a step to compare with, a rank may be loading or compiling.
constexpr Nanos kLeastHangAtStart = 60'000'000'000;
/// Half of the time-out of NCCL.
constexpr Nanos kSureHang = 300'000'000'000;

/// When a rank stopped showing whether it moves. Empty if it ended in peace.
std::optional<Nanos> end_of(const Standing& rank) {
  if (rank.wait_failed_at) return rank.wait_failed_at;
  if (rank.failed_at) return rank.failed_at;
  const bool has_left = rank.state == ProcessState::kExited || !is_alive(rank.state).has_value();
  return has_left ? std::nullopt : std::optional(rank.seen_at);
}

bool is_running(const Standing& rank) { return rank.state == ProcessState::kRunning; }

Nanos threshold_of(std::span<const Standing> ranks, std::optional<Nanos> hang_after) {
  std::optional<Nanos> longest;
  bool has_known_chore = false;
  for (const Standing& rank : ranks) {
    longest = std::max(longest, rank.longest_step);
    has_known_chore |= rank.range == "checkpoint" || rank.range == "evaluation";
  }
  const Nanos twice = saturating_add(longest.value_or(0), longest.value_or(0));
  if (hang_after)
    return std::max(*hang_after, std::ranges::any_of(ranks, &Standing::is_in_chore) ? twice : 0);
  if (has_known_chore) return std::max(kSureHang, twice);
  return longest ? std::max(kLeastHang, twice) : kLeastHangAtStart;
}

std::optional<Nanos> first_end(std::span<const Standing> ranks) {
  std::optional<Nanos> end;
  for (const Standing& rank : ranks) {
    if (const auto own = end_of(rank)) end = std::min(end.value_or(*own), *own);
  }
  return end;
}

/// Whether the first thing to go wrong was a rank's own failure, in no wait.
bool has_failed_first(std::span<const Standing> ranks, Nanos end) {
  return std::ranges::any_of(ranks, [&](const Standing& rank) {
    return rank.failed_at == end && !rank.wait_failed_at && rank.blocking.empty();
  });
}

Table hang_table(const std::optional<Stop>& stop) {
  const auto generate = [&stop](const auto& emit) {
    if (stop && !stop->is_crash()) emit(*stop);
  };
  return generated_table<Stop>(
      "hang", "Why the job [stands still](hangs.md), if it does.", generate,
      column("kind", &Stop::kind, "`absent`, `mismatch` or `cycle`."),
      column("ranks", &Stop::ranks, "Those at the root; none if the input leaves that open."),
      columns_of(&Stop::call,
                 column("group", unless_empty(&Call::group),
                        "The group of the operation that cannot finish."),
                 column("operation", &Call::operation, "That operation."),
                 column("sequence", &Call::sequence, "Its number in the group.")),
      column("message", &Stop::message, "What has happened, in a few sentences."),
      column("advice", &Stop::advice, "What to do."));
}

Table crash_table(const std::optional<Stop>& stop) {
  const auto generate = [&stop](const auto& emit) {
    if (stop && stop->is_crash()) emit(*stop);
  };
  return generated_table<Stop>(
      "crash", "Why the job has [crashed](hangs.md#crashes), if it has.", generate,
      column("ranks", &Stop::ranks, "The first to fail; none if the input leaves that open."),
      column("exception", unless_empty(&Stop::exception), "Its type and first line."),
      column("message", &Stop::message, "What has happened, in a few sentences."),
      column("advice", &Stop::advice, "What to do."));
}

}  // namespace

std::string_view name_of(Stop::Kind kind) {
  constexpr std::array kNames = {"absent", "mismatch", "cycle", "crash"};
  return kNames.at(static_cast<std::size_t>(kind));
}

Standstill measure_standstill(std::span<const Standing> ranks, std::optional<Nanos> hang_after) {
  Nanos moved_at = 0;
  for (const Standing& rank : ranks) moved_at = std::max(moved_at, rank.moved_at);
  return {Interval{moved_at, std::max(moved_at, first_end(ranks).value_or(0))}.length(),
          threshold_of(ranks, hang_after)};
}

std::optional<Stop> find_stop(std::span<const Standing> ranks, std::optional<Nanos> hang_after) {
  const std::optional<Nanos> end = first_end(ranks);
  if (!end) return std::nullopt;
  const bool has_timed_out = std::ranges::any_of(
      ranks, [](const Standing& rank) { return rank.wait_failed_at.has_value(); });
  auto [still_for, threshold] = measure_standstill(ranks, hang_after);
  // What has ended in a failure was no pause.
  if (has_timed_out) threshold = std::min(threshold, kLeastHang);
  // A death is dated a little early, and a job that hung before it was killed must still do so.
  if (std::ranges::count(ranks, ProcessState::kDead, &Standing::state) > 0)
    threshold = std::min(threshold, std::max(kSureHang, hang_after.value_or(0))) / 10 * 9;
  if (still_for < threshold || has_failed_first(ranks, *end)) return explain_crash(ranks);
  const bool is_surely_long = still_for >= hang_after.value_or(std::max(threshold, kSureHang));
  if (std::optional<Stop> hang = explain_hang(ranks, still_for)) {
    // A rank without a file may well be at work.
    const bool may_go_on = hang->ranks.empty() && std::ssize(ranks) < ranks.front().world_size &&
                           std::ranges::all_of(ranks, is_running) && !has_timed_out;
    return may_go_on && !is_surely_long ? std::nullopt : hang;
  }

  // With nobody waiting, only the time tells a hang from a long step, or from work after the last.
  const auto is_training = [](const Standing& rank) { return rank.is_in_step; };
  if (!is_surely_long || (ranks.size() == 1 && !hang_after) ||
      !std::ranges::all_of(ranks, is_training))
    return explain_crash(ranks);
  return Stop{
      .message = fmt::format("The job stood still for {}, with no rank in a collective.",
                             format_age(still_for)),
      .advice =
          "Look at the stacks for something that all ranks depend on, such as a file system."};
}

std::vector<Table> stop_tables(const std::optional<Stop>& stop) {
  std::vector tables = {hang_table(stop), crash_table(stop)};
  for (Table& table : tables) table.is_one_row = true;
  return tables;
}

}  // namespace stepwatch
