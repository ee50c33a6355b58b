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
    for (const Match& match : std::exchange(matching_->matches, {})) {
      check_interruption();
      measure(match);
    }
    join_batches();
    for (const Match& match : std::exchange(matching_->matches, {})) conclude(match);
  }

 private:
  using RankPair = std::pair<std::uint32_t, std::uint32_t>;
  /// By sender and receiver.
  using Transfers = std::map<RankPair, Nanos>;

  /// A member of the match at hand.
  struct Part {
    Member member;
    Interval time;
    End end = End::kExact;
    std::optional<Nanos> stated_wait;
    std::optional<std::int64_t> bytes;
  };

  void load(const Match& match) {
    parts_.clear();
    for (const Member member : matching_->members_of(match)) {
      const Collective one = communication_->part(member);
      parts_.push_back({member, one.time, one.end, one.stated.length, one.bytes});
    }
  }

  void set(Member member, const Outcome& outcome) const {
    matching_->outcomes[member.rank].set(member.index, outcome);
  }

  static Interval aligned(const Part& part, const Clock& clock) {
    const Nanos end = clock.align(part.time.end);
    return {clamp_time(end - part.time.length()), end};
  }
  /// By the clocks of the whole job.
  Interval aligned(const Part& part) const {
    return aligned(part, matching_->clocks[part.member.rank]);
  }

  /// Of the first and the last member, the lower first.
  RankPair ends_of_parts() const {
    return std::minmax(parts_.front().member.rank, parts_.back().member.rank);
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
      if (!has_one_partner(match.operation)) continue;
      load(match);
      if (parts_.back().end == End::kUnseen) continue;
      const Interval sent = aligned(parts_.front());
      const Interval received = aligned(parts_.back());
      const bool is_early =
          sent.start - received.end > kNegligible ||
          (match.operation != Operation::kSend && received.start - sent.end > kNegligible);
      balance[ends_of_parts()] += is_early ? kFewInMany : -1;
    }
    for (const auto& [pair, early] : balance) {
      if (early > 0) discordant_.insert(pair);
    }
  }

  /// Fills `aligned_`, and returns how far off that can be.
  double align(const Match& match) {
    const std::uint32_t first = parts_.front().member.rank;
    if (has_one_partner(match.operation) && !discordant_.contains(ends_of_parts())) {
      aligned_ = {aligned(parts_.front()), aligned(parts_.back())};
      return tolerance(matching_->clocks[first], matching_->clocks[parts_.back().member.rank]);
    }
    aligned_.assign(1, parts_.front().time);
    double slack = 0;
    for (const Part& part : std::span(parts_).subspan(1)) {
      const Clock& clock = clocks_->between(part.member.rank, first, is_symmetric(match.operation));
      aligned_.push_back(aligned(part, clock));
      slack = std::max(slack, tolerance({}, clock));
    }
    return slack;
  }

  /// A few collectives on busy CPUs can give a clock by which one of them ends before it has begun.
  /// The processes of one host have a better one.
  void prefer_hosts_clock() {
    const auto is_possible = [](const std::vector<Interval>& times) {
      return std::ranges::max(times, {}, &Interval::start).start <=
             std::ranges::min(times, {}, &Interval::end).end;
    };
    const std::string_view host = communication_->ranks[parts_.front().member.rank].host;
    if (host.empty() || is_possible(aligned_)) return;
    std::vector<Interval> times;
    for (const Part& part : parts_) {
      if (communication_->ranks[part.member.rank].host != host) return;
      times.push_back(part.time);
    }
    if (is_possible(times)) aligned_ = std::move(times);
  }

  /// Adds the match again, unless it is impossible.
  void measure(const Match& match) {
    load(match);
    const double slack = align(match);
    if (is_symmetric(match.operation)) prefer_hosts_clock();
    const Nanos last_start = std::ranges::max(aligned_, {}, &Interval::start).start;
    bool are_ends_exact = true;
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      are_ends_exact &= parts_[i].end == End::kExact;
      if (parts_[i].end == End::kUnseen) aligned_[i].end = last_start;
    }
    const auto [first, last] = std::ranges::minmax(aligned_, {}, &Interval::end);
    const Nanos shortest = std::ranges::min(aligned_, {}, &Interval::length).length();
    const Timing timing = communication_->kind_of(parts_.front().member).timing;
    const auto left_by = [&](Interval time) {
      return static_cast<double>(last_start - time.end) - slack;
    };
    const bool needs_all = match.operation < Operation::kOther;
    const bool is_impossible = match.operation == Operation::kSend
                                   ? left_by(aligned_.back()) > kLeastMismatch
                                   : needs_all && left_by(first) > kLeastMismatch;
    if (is_impossible && timing != Timing::kLengthOnly) return undo();
    // Members that end together need no clock: the one that took least came last.
    const bool end_as_one =
        are_ends_exact &&
        (needs_all || timing == Timing::kLengthOnly ||
         (match.operation == Operation::kOther && left_by(first) <= 0) ||
         (timing == Timing::kOnDevice && static_cast<double>(last.end - first.end) <= slack));
    for (std::size_t i = 0; i < parts_.size(); ++i) {
      const Nanos length = parts_[i].time.length();
      Outcome own{State::kMatched, static_cast<std::uint32_t>(matching_->matches.size())};
      const bool is_receiver = match.operation == Operation::kSend && i == 1;
      if (!end_as_one && !needs_all && !is_receiver && left_by(aligned_[i]) > 0) {
        own.state = State::kLeftEarly;
      } else {
        own.wait = std::clamp<Nanos>(
            end_as_one ? length - shortest : last_start - aligned_[i].start, 0, length);
      }
      if (const auto stated = parts_[i].stated_wait; stated && match.lacks_members)
        own.wait = std::max(own.wait, std::min(*stated, length));
      own.transfer = length - own.wait;
      set(parts_[i].member, own);
    }
    matching_->matches.push_back(match);
  }

  void undo() const {
    for (const Part& part : parts_) set(part.member, {State::kTimesDiffer});
  }

  RankPair pair_of(const Outcome& message) const {
    const Members members = matching_->members_of(matching_->matches[message.match]);
    return {members.front().rank, members.back().rank};
  }

  /// What a transfer takes where no other leg holds it up.
  Transfers find_usual_transfers(std::span<const std::uint32_t> messages) const {
    std::map<RankPair, std::vector<Nanos>> times;
    for (const std::uint32_t message : messages) {
      const Members members = matching_->members_of(matching_->matches[message]);
      times[pair_of(matching_->outcome_of(members.front()))].push_back(
          std::min(matching_->outcome_of(members.front()).transfer,
                   matching_->outcome_of(members.back()).transfer));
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
      const Collectives& all = communication_->of_rank(rank);
      std::vector<Outcome> outcomes = std::move(matching_->outcomes[rank]).unpacked();
      for (std::size_t i = 0; i < all.size(); ++i) {
        Outcome& own = outcomes[i];
        if (own.state == State::kMatched &&
            has_one_partner(matching_->matches[own.match].operation))
          legs.push_back(&own);
        if (legs.empty() || (i + 1 < all.size() && all[i + 1].time == all[i].time)) continue;
        visit(legs);
        legs.clear();
      }
      matching_->outcomes[rank] = Outcomes::packed(std::move(outcomes));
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

  /// Adds the match again, with its transfer and its size.
  void conclude(Match match) {
    load(match);
    match.transfer = INT64_MAX;
    std::size_t without_wait = 0;
    for (const Part& part : parts_) {
      match.bytes = std::max(match.bytes, part.bytes);
      const Outcome outcome = matching_->outcome_of(part.member);
      if (outcome.state != State::kMatched) continue;
      if (part.end == End::kExact) match.transfer = std::min(match.transfer, outcome.transfer);
      if (outcome.wait > 0 || part.end == End::kUnseen) continue;
      ++without_wait;
      match.last = part.member.rank;
    }
    if (without_wait != 1 || match.count == 1) match.last.reset();
    match.is_timed = match.transfer != INT64_MAX;
    if (!match.is_timed) match.transfer = 0;
    matching_->matches.push_back(match);
    // It ended on this rank as it did on those that waited, however late the rank looked.
    for (const Part& part : parts_) {
      if (part.end == End::kExact) continue;
      Outcome outcome = matching_->outcome_of(part.member);
      outcome.transfer = std::min(outcome.transfer, match.transfer);
      set(part.member, outcome);
    }
  }

  const Communication* communication_;
  PairClocks* clocks_;
  Matching* matching_;
  std::set<RankPair> discordant_;
  std::vector<Part> parts_;
  /// Their times, by one clock.
  std::vector<Interval> aligned_;
};

}  // namespace

void measure_arrivals(const Communication& communication, PairClocks& clocks, Matching& matching) {
  ArrivalMeter(communication, clocks, matching).run();
}

}  // namespace stepwatch
