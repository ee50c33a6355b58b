#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <vector>

#include "analysis/comm/matching.h"

namespace stepwatch {

/// The collectives of one kind on one rank, each with a place that it has on the other members too.
class Series {
 public:
  struct Place {
    /// Its step or, where numbers do not begin anew, its number.
    std::int64_t major = 0;
    std::int64_t minor = 0;
    /// How many there are in its step. Order means nothing between ranks that disagree on that.
    std::int64_t among = 0;

    friend auto operator<=>(const Place&, const Place&) = default;
  };
  struct Item {
    Place place;
    std::uint32_t index = 0;
    Nanos end = 0;
    Nanos length = 0;

    Nanos start() const { return end - length; }
  };
  using Items = PackedRows<Item>::Span;

  /// `indices` are into the rank's collectives, in order. Profilers number the sends and receives
  /// of a rank among all its peers, so their numbers count only if `are_by_peer`.
  Series(const Communication& communication, std::uint32_t rank,
         std::span<const std::uint32_t> indices, bool are_by_peer = false);

  std::uint32_t rank() const { return rank_; }
  /// In the order of their places.
  Items items() const { return items_; }
  /// It has neither steps nor numbers, so its places only count from where the capture began.
  bool is_only_counted() const { return is_only_counted_; }

  void shift(std::int64_t by);

 private:
  std::uint32_t rank_;
  PackedRows<Item> items_;
  bool is_only_counted_ = false;
};

/// How well two series fit each other, from their first few dozen collectives.
struct Fit {
  std::size_t samples = 0;
  /// How much the distance between their ends changes from one to the next. A steady offset or a
  /// drift of the clocks does not count.
  double scatter = 0;
  /// The same for their starts.
  double scatter_of_starts = 0;
  /// The typical difference of their lengths, which would be taken for waiting.
  double wait = 0;
  /// How long after one has ended the other typically begins, by the hosts' own clocks.
  double apart = 0;
};

/// With `shift` added to the places of `b`, and at one position in the step or at all.
Fit fit_ends(const Series& a, const Series& b, std::int64_t shift = 0,
             std::optional<std::int64_t> position = std::nullopt);

/// Captures need not begin in the same iteration. Returns the shift of `b` under which the two end
/// together, or nothing if their counts differ and no shift stands out.
std::optional<std::int64_t> find_shift(const Series& a, const Series& b);

/// Calls `visit` with the members of each collective, in the order of `all`. Those of ranks that
/// disagree with most on how many there are go to `on_stray`.
void line_up(std::span<const Series> all, const std::function<void(std::span<const Member>)>& visit,
             const std::function<void(Member)>& on_stray);

}  // namespace stepwatch
