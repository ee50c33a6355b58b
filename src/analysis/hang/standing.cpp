#include "analysis/hang/standing.h"

#include <algorithm>
#include <span>
#include <tuple>

#include "analysis/ranges/chores.h"
#include "base/text.h"

namespace stepwatch {
namespace {

bool is_like(const Call& one, const Call& other) {
  return std::tie(one.operation, one.peer, one.group) ==
         std::tie(other.operation, other.peer, other.group);
}

/// For each distance, for how long the calls repeat those that far before, counted from the end.
/// This is Gusfield's Z algorithm.
std::vector<std::size_t> repetitions_in(std::span<const Call> calls) {
  const auto from_end = [&](std::size_t back) -> const Call& {
    return calls[calls.size() - 1 - back];
  };
  std::vector<std::size_t> lengths(calls.size());
  for (std::size_t distance = 1, left = 0, right = 0; distance < calls.size(); ++distance) {
    std::size_t& length = lengths[distance];
    if (distance < right) length = std::min(right - distance, lengths[distance - left]);
    while (distance + length < calls.size() &&
           is_like(from_end(length), from_end(distance + length)))
      ++length;
    if (distance + length > right) std::tie(left, right) = std::pair(distance, distance + length);
  }
  return lengths;
}

/// What has followed the longest earlier run of the same calls, if that is unlike `next`.
std::optional<Departure> departure_after(std::span<const Call> before, const Call& next) {
  const std::vector<std::size_t> lengths = repetitions_in(before);
  std::size_t best = 0;
  const auto fit = [&](std::size_t distance) {
    return std::pair(lengths[distance], is_like(before[before.size() - distance], next));
  };
  for (std::size_t distance = 1; distance < lengths.size(); ++distance) {
    // Less than a whole period is no habit.
    if (lengths[distance] >= distance && (best == 0 || fit(distance) > fit(best))) best = distance;
  }
  if (best == 0 || fit(best).second) return std::nullopt;
  return Departure{
      before[before.size() - best], next,
      std::ranges::none_of(before, [&](const Call& one) { return is_like(one, next); })};
}

/// A rank may get a few calls further after it has gone astray.
std::optional<Departure> find_departure(std::span<const Call> calls) {
  constexpr std::size_t kLookedBack = 4;
  const auto blocking = std::ranges::find(calls, Call::Stage::kBlocking, &Call::stage);
  if (blocking == calls.end()) return std::nullopt;
  const auto last = static_cast<std::size_t>(blocking - calls.begin());
  for (std::size_t place = last - std::min(last, kLookedBack - 1); place <= last; ++place) {
    if (auto found = departure_after(calls.first(place), calls[place])) return found;
  }
  return std::nullopt;
}

void add_progress(const Call& call, GroupProgress& progress) {
  if (!call.sequence || has_one_partner(call.operation)) return;
  // Those before the first that is listed are taken to have finished.
  if (!progress.issued) progress.reached = progress.finished = *call.sequence - 1;
  progress.issued = call.sequence;
  if (call.stage == Call::Stage::kQueued) return;
  progress.reached = call.sequence;
  progress.reached_operation = call.operation;
  if (call.stage == Call::Stage::kFinished) progress.finished = call.sequence;
}

void add_calls(const LastMoves& moves, Standing& standing) {
  constexpr std::size_t kMostBlocking = 64;
  for (const CallGroup& group : moves.groups)
    standing.progress[group.name] = {.reached = group.finished, .finished = group.finished};
  for (const Call& call : moves.calls) {
    add_progress(call, standing.progress[call.group]);
    if (call.stage != Call::Stage::kBlocking) continue;
    std::erase_if(standing.blocking, [&](const Call& earlier) {
      return earlier.group == call.group && earlier.peer == call.peer &&
             (!call.peer || earlier.operation == call.operation);
    });
    if (standing.blocking.size() < kMostBlocking) standing.blocking.push_back(call);
  }
  if (standing.blocking.empty() && !moves.calls.empty() && !moves.is_device_stuck) {
    const Call& last = moves.calls.back();
    if (last.stage == Call::Stage::kIssued && is_symmetric(last.operation))
      standing.unawaited = last;
  }
  for (const CallGroup& group : moves.groups) {
    if (std::ranges::count(standing.blocking, group.name, &Call::group) == 0 &&
        (!standing.unawaited || standing.unawaited->group != group.name))
      continue;
    // Thousands of ranks would each keep the list of all.
    const bool has_all = group.has_all_ranks || std::ssize(group.members) == standing.world_size;
    standing.groups.push_back({group.name, has_all ? std::vector<Rank>() : group.members, has_all});
  }
  standing.departure = find_departure(moves.calls);
}

/// A call of the store, or of a library that is not watched, fails too when a peer has gone.
bool tells_of_lost_peer(std::string_view exception) {
  return starts_with_any(exception, {"DistNetworkError", "DistStoreError", "DistBackendError"}) ||
         contains_any(exception, {"closed by peer", "gloo/transport"});
}

void add_failure(const ProcessStatus& process, Standing& standing) {
  constexpr int kBySigint = 130;
  constexpr int kBySigterm = 143;
  const LastMoves& moves = process.moves;
  const bool has_exited =
      process.state == ProcessState::kExited || process.state == ProcessState::kExiting;
  // An interactive Python, or pytest, goes on after an exception.
  if (has_exited && process.code == 0) return;
  if (has_exited) standing.exit_status = process.code;
  if (moves.exception.starts_with("KeyboardInterrupt") || standing.exit_status == kBySigint ||
      standing.exit_status == kBySigterm) {
    standing.was_cancelled = true;
    standing.state = ProcessState::kDead;
    standing.wait_failed_at.reset();
  } else if (!moves.exception.empty()) {
    standing.exception = moves.exception;
    standing.failed_at = moves.raised_at;
    if (!moves.wait_failed_at && tells_of_lost_peer(moves.exception))
      standing.wait_failed_at = moves.raised_at;
    // A handler of SIGCHLD raises this, wherever the rank is.
    if (contains(moves.exception, "DataLoader worker")) standing.wait_failed_at.reset();
  } else if (has_exited) {
    standing.failed_at = moves.seen_at;
  }
}

}  // namespace

Standing find_standing(Rank rank, const ProcessStatus& process) {
  const LastMoves& moves = process.moves;
  Standing standing{.rank = rank,
                    .world_size = process.world_size,
                    .host = process.host,
                    .state = process.state,
                    .is_remote = process.is_remote,
                    .step = process.step,
                    .is_in_step = process.in_step_for.has_value(),
                    .moved_at = moves.moved_at,
                    .seen_at = moves.seen_at,
                    .longest_step = moves.longest_step,
                    .wait_failed_at = moves.wait_failed_at,
                    .stack = moves.stack,
                    .is_device_stuck = moves.is_device_stuck};
  if (const ProcessStatus::Range* range = process.innermost_range()) standing.range = range->name;
  standing.is_in_chore =
      std::ranges::any_of(process.open_ranges, is_chore, &ProcessStatus::Range::name);
  add_failure(process, standing);
  add_calls(moves, standing);
  return standing;
}

bool is_sound_standing(const Standing& standing) {
  const auto is_known = [](const Call& call) { return call.operation <= Operation::kExchange; };
  const auto& departure = standing.departure;
  for (const auto& [name, progress] : standing.progress) {
    if (progress.reached_operation > Operation::kExchange) return false;
  }
  return standing.state <= ProcessState::kDumped &&
         std::ranges::all_of(standing.blocking, is_known) &&
         is_known(standing.unawaited.value_or(Call())) &&
         (!departure || (is_known(departure->expected) && is_known(departure->actual))) &&
         std::ranges::all_of(std::initializer_list<Nanos>{standing.moved_at, standing.seen_at,
                                                          standing.longest_step.value_or(0),
                                                          standing.wait_failed_at.value_or(0),
                                                          standing.failed_at.value_or(0)},
                             is_valid_time);
}

}  // namespace stepwatch
