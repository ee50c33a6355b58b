#include "analysis/comm/arrivals.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/interruption.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

using State = Outcome::State;

/// Times that are impossible by less are put down to the profiler.
constexpr double kLeastMismatch = 1'000'000;

class ArrivalMeter {
 public:
  ArrivalMeter(const Communication& communication, PairClocks& clocks, Matching& matching)
      : communication_(&communication), clocks_(&clocks), matching_(&matching) {}

  void run() {
    find_discordant_pairs();
    for (Match& match : matching_->matches) {
      check_interruption();
      measure(match);
    }
    drop_undone();
    join_batches();
    for (Match& match : matching_->matches) conclude(match);
  }

 private:
  using RankPair = std::pair<std::uint32_t, std::uint32_t>;
  /// By sender and receiver.
  using Transfers = std::map<RankPair, Nanos>;

  const Collective& part(Member member) const {
    return communication_->ranks[member.rank].collectives[member.index];
  }
  Outcome& outcome(Member member) const { return matching_->outcomes[member.rank][member.index]; }

  /// By the clocks of the whole job.
  Interval aligned(Member member) const {
    const Interval time = part(member).time;
    const Nanos end = matching_->clocks[member.rank].align(time.end);
    return {clamp_time(end - time.length()), end};
  }

  /// Messages say less of a clock than collectives do, since the legs of a batch end together
  /// whenever each was through. But the ends of a large collective can lie further apart than a
  /// message is long. So two ranks go by their own messages only where the job's clocks have some
  /// arrive too early.
  void find_discordant_pairs() {
    constexpr Nanos kNegligible = 20'000;
    constexpr int kFewInMany = 50;
    std::map<RankPair, std::int64_t> balance;
    for (const Match& match : matching_->matches) {
      const std::span<const Member> members = matching_->members_of(match);
      if (!has_one_partner(match.operation) || part(members.back()).end == End::kUnseen) continue;
      const Interval sent = aligned(members.front());
      const Interval received = aligned(members.back());
      const bool is_early =
          sent.start - received.end > kNegligible ||
          (match.operation != Operation::kSend && received.start - sent.end > kNegligible);
      balance[std::minmax(members.front().rank, members.back().rank)] += is_early ? kFewInMany : -1;
    }
    for (const auto& [pair, early] : balance) {
      if (early > 0) discordant_.insert(pair);
    }
  }

  /// Fills `aligned_`, and returns how far off that can be.
  double align(const Match& match) {
    const std::span<const Member> members = matching_->members_of(match);
    if (has_one_partner(match.operation) &&
        !discordant_.contains(std::minmax(members.front().rank, members.back().rank))) {
      aligned_ = {aligned(members.front()), aligned(members.back())};
      return tolerance(matching_->clocks[members.front().rank],
                       matching_->clocks[members.back().rank]);
    }
    aligned_.assign(1, part(members.front()).time);
    double slack = 0;
    for (const Member member : members.subspan(1)) {
      const Clock& clock =
          clocks_->between(member.rank, members.front().rank, is_symmetric(match.operation));
      const Interval time = part(member).time;
      const Nanos end = clock.align(time.end);
      aligned_.push_back({clamp_time(end - time.length()), end});
      slack = std::max(slack, tolerance({}, clock));
    }
    return slack;
  }

  /// A few collectives on busy CPUs can give a clock by which one of them ends before it has begun.
  /// The processes of one host have a better one.
  void prefer_hosts_clock(std::span<const Member> members) {
    const auto is_possible = [](const std::vector<Interval>& times) {
      return std::ranges::max(times, {}, &Interval::start).start <=
             std::ranges::min(times, {}, &Interval::end).end;
    };
    const std::string_view host = communication_->ranks[members.front().rank].host;
    if (host.empty() || is_possible(aligned_)) return;
    std::vector<Interval> times;
    for (const Member member : members) {
      if (communication_->ranks[member.rank].host != host) return;
      times.push_back(part(member).time);
    }
    if (is_possible(times)) aligned_ = std::move(times);
  }

  void measure(Match& match) {
    const std::span<const Member> members = matching_->members_of(match);
    const double slack = align(match);
    if (is_symmetric(match.operation)) prefer_hosts_clock(members);
    const Nanos last_start = std::ranges::max(aligned_, {}, &Interval::start).start;
    bool are_ends_exact = true;
    for (std::size_t i = 0; i < members.size(); ++i) {
      are_ends_exact &= part(members[i]).end == End::kExact;
      if (part(members[i]).end == End::kUnseen) aligned_[i].end = last_start;
    }
    const auto [first, last] = std::ranges::minmax(aligned_, {}, &Interval::end);
    const Nanos shortest = std::ranges::min(aligned_, {}, &Interval::length).length();
    const Timing timing = communication_->kind_of(part(members.front())).timing;
    const auto left_by = [&](Interval time) {
      return static_cast<double>(last_start - time.end) - slack;
    };
    const bool needs_all = match.operation < Operation::kOther;
    const bool is_impossible = match.operation == Operation::kSend
                                   ? left_by(aligned_.back()) > kLeastMismatch
                                   : needs_all && left_by(first) > kLeastMismatch;
    if (is_impossible && timing != Timing::kLengthOnly) return undo(match);
    // Members that end together need no clock: the one that took least came last.
    const bool end_as_one =
        are_ends_exact &&
        (needs_all || timing == Timing::kLengthOnly ||
         (match.operation == Operation::kOther && left_by(first) <= 0) ||
         (timing == Timing::kOnDevice && static_cast<double>(last.end - first.end) <= slack));
    for (std::size_t i = 0; i < members.size(); ++i) {
      const Nanos length = part(members[i]).time.length();
      Outcome& own = outcome(members[i]);
      const bool is_receiver = match.operation == Operation::kSend && i == 1;
      if (!end_as_one && !needs_all && !is_receiver && left_by(aligned_[i]) > 0) {
        own.state = State::kLeftEarly;
      } else {
        own.wait = std::clamp<Nanos>(
            end_as_one ? length - shortest : last_start - aligned_[i].start, 0, length);
      }
      if (const auto stated = part(members[i]).stated.length; stated && match.lacks_members)
        own.wait = std::max(own.wait, std::min(*stated, length));
      own.transfer = length - own.wait;
    }
  }

  void undo(Match& match) const {
    for (const Member member : matching_->members_of(match))
      outcome(member) = {State::kTimesDiffer};
    match.count = 0;
  }

  RankPair pair_of(const Outcome& message) const {
    const std::span<const Member> members =
        matching_->members_of(matching_->matches[message.match]);
    return {members.front().rank, members.back().rank};
  }

  /// What a transfer takes where no other leg holds it up.
  Transfers find_usual_transfers(std::span<const std::uint32_t> messages) const {
    std::map<RankPair, std::vector<Nanos>> times;
    for (const std::uint32_t message : messages) {
      const std::span<const Member> members = matching_->members_of(matching_->matches[message]);
      times[pair_of(outcome(members.front()))].push_back(
          std::min(outcome(members.front()).transfer, outcome(members.back()).transfer));
    }
    Transfers usual;
    for (auto& [pair, of_pair] : times) {
      std::ranges::sort(of_pair);
      usual[pair] = of_pair[of_pair.size() / 4];
    }
    return usual;
  }

  /// The leg that a batch ended with: the last to have begun of those that can explain the end.
  const Outcome& last_of(std::span<Outcome* const> legs, const Transfers& usual) const {
    return *std::ranges::max(legs, {}, [&](const Outcome* leg) {
      const Nanos transfer = usual.at(pair_of(*leg));
      const bool explains = leg->transfer - transfer <= transfer / 2;
      return std::pair(explains, explains ? leg->wait : saturating_add(leg->wait, transfer));
    });
  }

  void for_each_batch(auto visit) const {
    std::vector<Outcome*> legs;
    for (std::uint32_t rank = 0; rank < communication_->ranks.size(); ++rank) {
      const std::span<const Collective> all = communication_->ranks[rank].collectives;
      for (std::size_t i = 0; i < all.size(); ++i) {
        Outcome& own = matching_->outcomes[rank][i];
        if (own.state == State::kMatched &&
            has_one_partner(matching_->matches[own.match].operation))
          legs.push_back(&own);
        if (legs.empty() || (i + 1 < all.size() && all[i + 1].time == all[i].time)) continue;
        visit(legs);
        legs.clear();
      }
    }
  }

  /// The legs of a batch end together, when the last of them is through. Only that one shows its
  /// transfer. A link that never does is taken to be no slower than the others.
  void join_batches() const {
    std::vector<std::uint32_t> messages;
    for (std::uint32_t i = 0; i < matching_->matches.size(); ++i) {
      if (has_one_partner(matching_->matches[i].operation)) messages.push_back(i);
    }
    if (messages.empty()) return;
    Transfers usual = find_usual_transfers(std::exchange(messages, {}));
    for_each_batch([&](const auto& legs) { messages.push_back(last_of(legs, usual).match); });
    const Transfers shown = find_usual_transfers(messages);
    std::vector<Nanos> times;
    for (const auto& [pair, time] : shown) times.push_back(time);
    const Nanos typical = times.empty() ? kMaxTime : exact_median(std::move(times));
    for (auto& [pair, time] : usual)
      time = std::min(time, shown.contains(pair) ? shown.at(pair) : typical);
    for_each_batch([&](std::span<Outcome* const> legs) {
      const Outcome& last = last_of(legs, usual);
      for (Outcome* leg : legs) {
        if (leg != &last) leg->transfer = std::min(leg->transfer, usual.at(pair_of(*leg)));
        leg->wait = last.wait;
      }
    });
  }

  void drop_undone() const {
    if (std::erase_if(matching_->matches, [](const Match& one) { return one.count == 0; }) == 0)
      return;
    for (std::uint32_t i = 0; i < matching_->matches.size(); ++i) {
      for (const Member member : matching_->members_of(matching_->matches[i]))
        outcome(member).match = i;
    }
  }

  void conclude(Match& match) const {
    match.transfer = INT64_MAX;
    std::size_t without_wait = 0;
    for (const Member member : matching_->members_of(match)) {
      if (outcome(member).state != State::kMatched) continue;
      if (part(member).end == End::kExact)
        match.transfer = std::min(match.transfer, outcome(member).transfer);
      if (outcome(member).wait > 0 || part(member).end == End::kUnseen) continue;
      ++without_wait;
      match.last = member.rank;
    }
    if (without_wait != 1 || match.count == 1) match.last.reset();
    match.is_timed = match.transfer != INT64_MAX;
    if (!match.is_timed) match.transfer = 0;
    // It ended on this rank as it did on those that waited, however late the rank looked.
    for (const Member member : matching_->members_of(match)) {
      Nanos& transfer = outcome(member).transfer;
      if (part(member).end != End::kExact) transfer = std::min(transfer, match.transfer);
    }
  }

  const Communication* communication_;
  PairClocks* clocks_;
  Matching* matching_;
  std::set<RankPair> discordant_;
  /// The times of a match, by one clock.
  std::vector<Interval> aligned_;
};

}  // namespace

void measure_arrivals(const Communication& communication, PairClocks& clocks, Matching& matching) {
  ArrivalMeter(communication, clocks, matching).run();
}

}  // namespace stepwatch
