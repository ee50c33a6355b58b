// The root of a hang. The rules come in the order of their certainty.

#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "analysis/hang/stop.h"
#include "analysis/hang/stop_words.h"
#include "analysis/hang/wait_graph.h"
#include "base/selection.h"
#include "base/units.h"

namespace stepwatch {
namespace {

class HangExplainer {
 public:
  HangExplainer(std::span<const Standing> ranks, std::optional<Nanos> time)
      : graph_(ranks), time_(time) {}

  std::optional<Stop> explain() const {
    if (std::ranges::all_of(graph_.operations(), &Places::empty, &Pending::waiters))
      return std::nullopt;
    for (const auto rule : {&HangExplainer::find_suspended, &HangExplainer::find_mismatch,
                            &HangExplainer::find_absent, &HangExplainer::find_cycle}) {
      if (std::optional<Stop> stop = (this->*rule)()) return with_time(std::move(*stop));
    }
    return with_time(cannot_tell());
  }

 private:
  using Place = WaitGraph::Place;
  using Places = std::vector<Place>;
  using Pending = WaitGraph::Pending;

  const Standing& at(Place place) const { return graph_.ranks()[place]; }

  Places select(auto is_wanted) const {
    Places found;
    for (Place place = 0; place < graph_.ranks().size(); ++place) {
      if (is_wanted(place)) found.push_back(place);
    }
    return found;
  }

  std::vector<Rank> numbers(const Places& places) const {
    std::set<Rank> ranks;
    for (const Place place : places) ranks.insert(at(place).rank);
    return {ranks.begin(), ranks.end()};
  }

  /// "Rank 2 on host n1 in `forward` at step 10 (train.py:7 in main)"
  std::string introduce(const Places& places) const {
    std::vector<const Standing*> ranks;
    for (const Place place : places) ranks.push_back(&at(place));
    return ranks_as_subject(numbers(places)) + whereabouts(ranks);
  }

  static std::string name_call(const Call& call) {
    if (call.operation == Operation::kOther && !call.sequence) return "a collective";
    if (has_one_partner(call.operation)) {
      const std::string peer = call.peer ? fmt::format("rank {}", *call.peer) : "a peer";
      return (call.operation == Operation::kSend ? "a send to " : "a receive from ") + peer;
    }
    return std::string(name_of(call.operation)) +
           (call.sequence ? fmt::format(" {}", *call.sequence) : "");
  }

  /// "all_reduce 11 of group 2-3"
  static std::string name_operation(const Pending& operation) {
    const Call& call = operation.call;
    if (call.peer) {
      const bool sends = call.operation == Operation::kSend;
      return fmt::format("a message from rank {} to rank {}",
                         sends ? operation.members.front() : *call.peer,
                         sends ? *call.peer : operation.members.front());
    }
    if (call.group.empty() || has_one_partner(call.operation)) return name_call(call);
    return fmt::format("{} of group {}", name_call(call), format_ids(operation.members, 4));
  }

  const Pending& wait_of(Place rank) const {
    return graph_.operations()[graph_.waits_of(rank).front()];
  }

  /// Of the operations that wait for a rank, that of the smallest group is likeliest to be its
  /// next.
  const Pending& next_for(Place rank) const {
    const auto distance = [&](std::size_t index) {
      const Pending& one = graph_.operations()[index];
      return std::tuple(has_one_partner(one.call.operation), one.members.size(), one.call.sequence);
    };
    return graph_.operations()[std::ranges::min(graph_.waiting_for(rank), {}, distance)];
  }

  /// " Rank 3 waits for it, and ranks 0-1 for rank 3."
  std::string describe_queue(const Places& roots) const {
    constexpr std::size_t kNamedLayers = 2;
    const std::vector<Places> layers = graph_.layers_behind(roots);
    if (layers.empty()) return "";
    std::string text =
        fmt::format(" {} wait{} for {}", ranks_as_subject(numbers(layers[0])),
                    layers[0].size() == 1 ? "s" : "", roots.size() == 1 ? "it" : "them");
    if (layers.size() > 1) {
      text += fmt::format(", and {} for {}", name_ranks(numbers(layers[1])),
                          layers[0].size() == 1 ? name_ranks(numbers(layers[0])) : "those");
    }
    Places rest;
    for (std::size_t i = kNamedLayers; i < layers.size(); ++i)
      rest.insert(rest.end(), layers[i].begin(), layers[i].end());
    if (!rest.empty())
      text += fmt::format(". Behind them {} {}", rest.size() == 1 ? "is" : "are",
                          name_ranks(numbers(rest)));
    return text + '.';
  }

  /// The members of the operations that nothing known holds up.
  std::vector<Rank> unknown_suspects() const {
    std::set<Rank> ranks;
    for (const Pending& one : graph_.operations()) {
      if (!one.waiters.empty() && one.absent.empty() && !one.is_finished_elsewhere)
        ranks.insert(one.unknown.begin(), one.unknown.end());
    }
    return {ranks.begin(), ranks.end()};
  }

  Stop with_time(Stop stop) const {
    const std::vector<Rank> unknown = unknown_suspects();
    if (!stop.ranks.empty() && !unknown.empty()) {
      stop.message += fmt::format(" Nothing is known of {}, for which others may wait too.",
                                  name_ranks(unknown));
    }
    if (time_) stop.message += fmt::format(" The job stood still for {}.", format_age(*time_));
    return stop;
  }

  std::optional<Stop> find_suspended() const {
    const Places roots =
        select([&](Place rank) { return at(rank).state == ProcessState::kSuspended; });
    if (roots.empty() || roots.size() == graph_.ranks().size()) return std::nullopt;
    return Stop{.ranks = numbers(roots),
                .message = fmt::format("{} {} suspended.{}", introduce(roots),
                                       roots.size() == 1 ? "is" : "are", describe_queue(roots)),
                .advice = "A signal, a debugger or a frozen cgroup has stopped all its threads."};
  }

  /// Those of `places` that depart from their own past. A first checkpoint makes the healthy ranks
  /// do something new, so they count only if they are fewer than those that keep to theirs.
  Places find_astray(const Places& places) const {
    Places astray;
    std::ranges::copy_if(places, std::back_inserter(astray),
                         [&](Place rank) { return at(rank).departure.has_value(); });
    std::int64_t balance =
        std::max<std::int64_t>(0, at(0).world_size.value_or(0) - std::ssize(graph_.ranks()));
    bool is_new = false;
    for (const Standing& rank : graph_.ranks()) {
      if (!rank.blocking.empty()) balance += rank.departure ? 1 : -1;
      is_new |= rank.departure && rank.departure->is_new;
    }
    return balance < (is_new ? 0 : 1) && astray.size() < places.size() ? astray : Places();
  }

  std::optional<Stop> find_mismatch() const {
    const auto found = std::ranges::find_if(graph_.operations(), [](const Pending& one) {
      return !one.differing.empty() && !one.waiters.empty();
    });
    if (found == graph_.operations().end()) return std::nullopt;
    const Operation usual = found->call.operation;
    const Operation other =
        at(found->differing.front()).progress.at(found->call.group).reached_operation;
    Places both = found->waiters;
    both.insert(both.end(), found->differing.begin(), found->differing.end());
    Places odd = find_astray(both);
    const auto& [fewer, more] =
        std::ranges::minmax(found->waiters, found->differing, {}, &Places::size);
    if (odd.empty() && fewer.size() + found->unknown.size() < more.size()) odd = fewer;

    const bool is_first_odd = !odd.empty() && std::ranges::count(found->waiters, odd.front()) > 0;
    const Places& accused = is_first_odd ? found->waiters : found->differing;
    const Places& rest = is_first_odd ? found->differing : found->waiters;
    Stop stop{Stop::Kind::kMismatch, numbers(odd), found->call};
    stop.call->operation = is_first_odd ? other : usual;
    stop.message = fmt::format(
        "{} issued {} as collective {} of group {}, where {} issued {}.{}{}", introduce(accused),
        name_of(is_first_odd ? usual : other), found->call.sequence.value_or(0),
        format_ids(found->members, 4), name_ranks(numbers(rest)), name_of(stop.call->operation),
        odd.empty() ? " Nothing shows which is right." : "", describe_queue(both));
    stop.advice = kBranchAdvice;
    return stop;
  }

  bool is_left_behind(Place rank) const {
    const std::vector<std::size_t>& waits = graph_.waits_of(rank);
    return !waits.empty() && std::ranges::all_of(waits, [&](std::size_t index) {
      return graph_.operations()[index].is_finished_elsewhere;
    });
  }

  std::string describe_idle(const Places& idle) const {
    const Standing& first = at(idle.front());
    const Pending& awaited = next_for(idle.front());
    const bool is_one = idle.size() == 1;
    const auto all = [&](auto has) {
      return std::ranges::all_of(idle, [&](Place rank) { return has(at(rank)); });
    };
    std::string what =
        is_one ? "is stuck outside any collective" : "are stuck outside any collective";
    if (all([](const Standing& rank) { return rank.is_device_stuck; }))
      what = is_one ? "has a device that is stuck, though its host has run ahead"
                    : "have devices that are stuck, though their hosts have run ahead";
    if (all([](const Standing& rank) {
          return rank.state == ProcessState::kExited && !rank.failed_at;
        }))
      what = is_one ? "has exited" : "have exited";
    return fmt::format("{} {}, and {}has not reached {}.", introduce(idle), what,
                       is_one ? "" : fmt::format("rank {} ", first.rank), name_operation(awaited));
  }

  bool is_of_gloo_dumps() const {
    return at(0).state == ProcessState::kDumped && !at(0).world_size;
  }

  std::optional<Stop> find_absent() const {
    const Places behind = select([&](Place rank) { return is_left_behind(rank); });
    const Places idle = select([&](Place rank) {
      return graph_.waits_of(rank).empty() && !graph_.waiting_for(rank).empty();
    });
    Places roots = behind;
    roots.insert(roots.end(), idle.begin(), idle.end());
    if (roots.empty()) return std::nullopt;

    if (idle.size() > 1 && is_of_gloo_dumps()) {
      return Stop{.call = next_for(idle.front()).call,
                  .message = "Cannot tell which rank hangs. " + describe_idle(idle),
                  .advice =
                      "Gloo's dumps leave out sends and receives, so one of them may be "
                      "waiting for another. Record the job with `run --torch`."};
    }
    Stop stop{.ranks = numbers(roots)};
    if (!idle.empty()) {
      stop.call = next_for(idle.front()).call;
      stop.message = describe_idle(idle);
      const Standing& first = at(idle.front());
      stop.advice = first.stack.empty() ? "Take that rank's stack, for example with `py-spy dump`, "
                                          "and look at the end of its log."
                                        : "That rank's stack shows what it is doing instead.";
      if (first.is_device_stuck) stop.advice = kDeviceAdvice;
    }
    if (!behind.empty()) {
      const bool is_one = behind.size() == 1;
      stop.call = wait_of(behind.front()).call;
      stop.message = fmt::format(
          "{} {} left behind: {} still in {}, which another member has finished.{}{}",
          introduce(behind), is_one ? "is" : "are",
          is_one ? "it is" : fmt::format("rank {} is", at(behind.front()).rank),
          name_operation(wait_of(behind.front())), idle.empty() ? "" : " ", stop.message);
      stop.advice = kDeviceAdvice;
    }
    stop.message += describe_queue(roots);
    return stop;
  }

  std::optional<Stop> find_cycle() const {
    constexpr std::size_t kMostListed = 3;
    const Places cycle = graph_.find_deadlock();
    if (cycle.empty()) return std::nullopt;
    Stop stop{.kind = Stop::Kind::kCycle, .advice = kBranchAdvice};
    const Places astray = find_astray(cycle);
    if (!astray.empty()) {
      const Departure departure = at(astray.front()).departure.value_or(Departure());
      for (const std::size_t index : graph_.waiting_for(astray.front())) {
        const Pending& awaited = graph_.operations()[index];
        if (awaited.call.group != departure.expected.group) continue;
        stop.ranks = numbers(astray);
        stop.call = awaited.call;
        stop.message = fmt::format(
            "{} skipped {} and went on to {}.{}", introduce(astray),
            departure.expected.peer ? name_call(departure.expected) : name_operation(awaited),
            name_operation(wait_of(astray.front())), describe_queue(astray));
        return stop;
      }
    }
    stop.call = wait_of(cycle.front()).call;
    stop.message = ranks_as_subject(numbers(cycle)) +
                   " wait for each other, and nothing shows which of them issued the wrong call.";
    std::set<const Pending*> listed;
    for (const Place rank : cycle) {
      if (listed.size() < kMostListed && listed.insert(&wait_of(rank)).second)
        stop.message +=
            fmt::format(" Rank {} is in {}.", at(rank).rank, name_operation(wait_of(rank)));
    }
    return stop;
  }

  Stop cannot_tell() const {
    const auto is_at_front = [](const Pending& one) {
      return std::tuple(!one.waiters.empty(), one.absent.empty(), !one.unknown.empty());
    };
    const Pending& front = *std::ranges::max_element(graph_.operations(), {}, is_at_front);
    const std::string waiters = name_ranks(numbers(front.waiters));
    Stop stop{.call = front.call};
    if (const std::vector<Rank> suspects = unknown_suspects();
        !suspects.empty() || !front.unknown.empty()) {
      const std::vector<Rank>& unknown = suspects.empty() ? front.unknown : suspects;
      stop.message = fmt::format(
          "Cannot tell which rank hangs: the waits lead to {}, of which nothing is known.",
          name_ranks(unknown));
      stop.advice =
          "Add the recordings or dumps of all ranks. A rank without a file may be stuck or dead, "
          "or may only have been killed before it could write one.";
    } else if (front.knows_members && front.absent.empty()) {
      stop.message =
          fmt::format("No rank is absent: {} have all entered {}, and it does not finish.",
                      name_ranks(front.members), name_operation(front));
      stop.advice = "Check that they pass it the same sizes, and then the network between them.";
    } else {
      stop.message =
          fmt::format("Cannot tell which rank hangs: nothing shows whom {} wait{} for in {}.",
                      waiters, front.waiters.size() == 1 ? "s" : "", name_operation(front));
      stop.advice =
          "The input does not list the ranks that take part, so one of them may have no file here. "
          "A recording made with `run --torch` lists them.";
    }
    return stop;
  }

  static constexpr const char* kBranchAdvice =
      "Look for a branch that depends on the rank or on its data. The machine is seldom the cause.";
  static constexpr const char* kDeviceAdvice =
      "Look in the host's dmesg for errors of the device, and check its links.";

  WaitGraph graph_;
  std::optional<Nanos> time_;
};

}  // namespace

std::optional<Stop> explain_hang(std::span<const Standing> ranks, std::optional<Nanos> time) {
  return HangExplainer(ranks, time).explain();
}

}  // namespace stepwatch
