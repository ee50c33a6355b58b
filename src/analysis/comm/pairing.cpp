#include "analysis/comm/pairing.h"

#include <cmath>
#include <functional>
#include <map>
#include <set>

#include "base/assignment.h"
#include "base/interruption.h"
#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr std::size_t kMostOffers = 12;

struct Offer {
  double cost = 0;
  std::uint32_t a = 0;
  std::uint32_t b = 0;

  friend auto operator<=>(const Offer&, const Offer&) = default;
};

class Pairing {
 public:
  Pairing(const Communication& communication, std::span<const Position> positions,
          std::span<const Clock> clocks, std::span<const Rank> pipeline)
      : positions_(positions), clocks_(clocks), stages_(std::ssize(pipeline)) {
    for (const Position& position : positions) {
      order_.emplace(position.rank,
                     pipeline.empty()
                         ? std::ssize(order_)
                         : stage_in(pipeline, communication.ranks[position.rank].rank));
      std::vector<double> lengths;
      for (const auto& [step, time] : position.times)
        lengths.push_back(static_cast<double>(time.length()));
      shortest_ = std::min(shortest_, median(std::move(lengths)));
    }
  }

  /// For each position, that of its peer.
  std::vector<std::uint32_t> run() {
    pair_up(list_offers(nullptr));
    if (stages_ > 0) return partners_;
    const Links links = choose_links();
    pair_up(list_offers(&links));
    return partners_;
  }

 private:
  using Links = std::set<std::pair<std::uint32_t, std::uint32_t>>;

  /// Empty unless they overlap in nearly all their steps.
  std::optional<double> cost_of(const Position& sender, const Position& receiver) const {
    const std::int64_t distance = std::abs(order_.at(sender.rank) - order_.at(receiver.rank));
    if (stages_ > 0 && distance != 1 && distance != stages_ - 1) return std::nullopt;
    const double slack = tolerance(clocks_[sender.rank], clocks_[receiver.rank]);
    const bool is_on_host = sender.kind->timing == Timing::kOnHost;
    std::size_t misses = 0;
    std::vector<double> costs;
    auto other = receiver.times.begin();
    for (const auto& [step, send] : sender.times) {
      while (other != receiver.times.end() && other->first < step) ++other;
      if (other == receiver.times.end() || other->first != step) continue;
      const Interval receive = other->second;
      const auto apart =
          static_cast<double>(std::max(send.start - receive.end, receive.start - send.end));
      // Without a direction, nothing but their ends speaks for a pair.
      const bool is_far = sender.kind->operation != Operation::kSend &&
                          static_cast<double>(std::abs(receive.end - send.end)) > slack;
      if ((apart > slack || is_far) && ++misses > sender.times.size() / 8) return std::nullopt;
      costs.push_back(misfit(sender, send, receiver, receive));
    }
    if (costs.size() <= 2 * misses) return std::nullopt;
    const double cost = trimmed_mean(std::move(costs));
    const double unit = is_on_host ? 0.1 : shortest_;
    // Around a ring of stages, messages also fit each other the wrong way round. But a step begins
    // with forward passes and ends with backward ones.
    if (stages_ > 2) {
      const bool is_forward = (order_.at(sender.rank) + 1) % stages_ == order_.at(receiver.rank);
      return cost + 8 * unit * (is_forward ? sender.progress : 1 - sender.progress);
    }
    // Where the times cannot decide, stages follow the order of their ranks.
    return cost + (distance == 1 || is_on_host ? 0 : slack / 4);
  }

  /// On a device, by how long each goes on after both have begun.
  double misfit(const Position& sender, Interval send, const Position& receiver,
                Interval receive) const {
    const Nanos met = std::max(send.start, receive.start);
    // On a host, a send ends only when it is awaited. A sum of the times from send to receive is
    // the same however they pair, so a close fit must count for more.
    if (sender.kind->timing == Timing::kOnHost)
      return std::log1p(std::abs(static_cast<double>(receive.end - send.start)) / 1e6);
    if (!sender.is_batched && !receiver.is_batched)
      return std::abs(static_cast<double>(receive.end - send.end));
    const auto doubt = [&](const Position& position, Nanos end) {
      const double excess = static_cast<double>(end - met) - shortest_;
      if (excess < 0) return -4 * excess;
      return position.is_batched ? std::min(excess, 4 * shortest_) / 4 : excess;
    };
    return doubt(sender, send.end) + doubt(receiver, receive.end);
  }

  static bool may_pair(const Position& a, const Position& b) {
    if (a.kind->operation == Operation::kSend)
      return b.kind->operation == Operation::kReceive && a.rank != b.rank;
    return a.kind->operation != Operation::kReceive && a.kind->operation == b.kind->operation &&
           a.rank < b.rank;
  }

  /// The cheapest first.
  std::vector<Offer> list_offers(const Links* links) const {
    std::vector<Offer> offers;
    for (std::uint32_t a = 0; a < positions_.size(); ++a) {
      check_interruption();
      const std::size_t first = offers.size();
      for (std::uint32_t b = 0; b < positions_.size(); ++b) {
        const Position& one = positions_[a];
        const Position& other = positions_[b];
        if (!may_pair(one, other) ||
            (links != nullptr && !links->contains(std::minmax(one.rank, other.rank))))
          continue;
        if (const auto cost = cost_of(one, other)) offers.push_back({*cost, a, b});
      }
      std::sort(offers.begin() + static_cast<std::ptrdiff_t>(first), offers.end());
      offers.resize(std::min(offers.size(), first + kMostOffers));
    }
    std::ranges::sort(offers);
    return offers;
  }

  void pair_up(const std::vector<Offer>& offers) {
    partners_.assign(positions_.size(), kUnpaired);
    const auto is_directed = [&](const Offer& one) {
      return positions_[one.a].kind->operation == Operation::kSend;
    };
    if (!offers.empty() && std::ranges::all_of(offers, is_directed)) return pair_directed(offers);
    choices_.assign(positions_.size(), {});
    for (const auto& [cost, a, b] : offers) {
      choices_[a].push_back(b);
      choices_[b].push_back(a);
      if (partners_[a] != kUnpaired || partners_[b] != kUnpaired) continue;
      partners_[a] = b;
      partners_[b] = a;
    }
    for (std::uint32_t a = 0; a < positions_.size(); ++a) {
      std::vector<bool> visited(positions_.size());
      if (partners_[a] == kUnpaired) make_room(a, visited, 0);
    }
  }

  void pair_directed(const std::vector<Offer>& offers) {
    std::vector<std::vector<Choice>> rows(positions_.size());
    for (const auto& [cost, a, b] : offers) rows[a].push_back({b, cost});
    const auto chosen = assign(rows, rows.size(), 10 * offers.back().cost + 1);
    for (std::uint32_t a = 0; a < chosen.size(); ++a) {
      if (const auto b = chosen[a]) partners_[partners_[a] = *b] = a;
    }
  }

  /// Pairs `a` by moving others to their next choices.
  bool make_room(std::uint32_t a, std::vector<bool>& visited, int depth) {
    constexpr int kMostMoves = 64;
    visited[a] = true;
    for (const std::uint32_t b : choices_[a]) {
      if (visited[b]) continue;
      visited[b] = true;
      if (partners_[b] != kUnpaired &&
          (depth == kMostMoves || !make_room(partners_[b], visited, depth + 1)))
        continue;
      partners_[a] = b;
      partners_[b] = a;
      return true;
    }
    return false;
  }

  Links choose_links() const {
    std::map<std::pair<std::uint32_t, std::uint32_t>, std::int64_t> counts;
    for (std::uint32_t a = 0; a < positions_.size(); ++a) {
      if (partners_[a] != kUnpaired)
        ++counts[std::minmax(positions_[a].rank, positions_[partners_[a]].rank)];
    }
    std::vector<std::pair<std::pair<std::uint32_t, std::uint32_t>, std::int64_t>> ranked(
        counts.begin(), counts.end());
    sort_rows(ranked, std::greater{}, [](const auto& link) { return link.second; });
    Links links;
    std::map<std::uint32_t, int> neighbours;
    for (const auto& [link, count] : ranked) {
      if (neighbours[link.first] == 2 || neighbours[link.second] == 2) continue;
      ++neighbours[link.first];
      ++neighbours[link.second];
      links.insert(link);
    }
    return links;
  }

  std::span<const Position> positions_;
  std::span<const Clock> clocks_;
  /// Each rank's place among those that have a position.
  std::map<std::uint32_t, std::int64_t> order_;
  /// 0 if the pipeline is unknown.
  std::int64_t stages_;
  double shortest_ = HUGE_VAL;
  std::vector<std::uint32_t> partners_;
  std::vector<std::vector<std::uint32_t>> choices_;
};

}  // namespace

std::vector<std::uint32_t> pair_positions(const Communication& communication,
                                          std::span<const Position> positions,
                                          std::span<const Clock> clocks,
                                          std::span<const Rank> pipeline) {
  return Pairing(communication, positions, clocks, pipeline).run();
}

}  // namespace stepwatch
