#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <span>
#include <vector>

#include "format/recording.h"
#include "import/recording/label_interner.h"

namespace stepwatch::recording {

/// Where in its lane a record stands. It names a range in both passes over a file.
using Position = std::uint64_t;

/// A range that has begun.
struct BegunRange {
  enum class Way : std::uint8_t { kPush, kStart, kMark, kLaunch, kClosed };

  DecodedLabel decoded;
  Position position = 0;
  Nanos start = 0;
  MarkerId marker = 0;
  /// A start's id. For the others, the id that came next, which keeps the list in order.
  RangeId id = 0;
  /// Of a push; the number of a launch. Once it is closed: how far back an entry that may be open
  /// is.
  std::uint32_t depth = 0;
  Way way = Way::kPush;
  /// What the ranges inside it cover, and until when.
  Nanos in_children = 0;
  Nanos covered_until = 0;
  /// What the thread's launches had covered when it began.
  Nanos launching_before = 0;

  Label label(ThreadIndex thread) const {
    return {decoded.domain, way == Way::kMark ? decoded.subject : decoded.name, thread};
  }
};

/// The open ranges of a thread, in the order in which they began. Searches return null for a
/// range that is not among them. One that ends out of turn stays for a while as kClosed, since
/// taking it out at once would be quadratic; the last is never such a one.
class OpenRanges {
 public:
  std::span<const BegunRange> all() const { return open_; }

  /// In place: copying a struct that has just been written stalls the processor.
  [[gnu::always_inline]] void add(const DecodedLabel& decoded, Position position, Nanos start,
                                  MarkerId marker, RangeId id, std::uint32_t depth,
                                  BegunRange::Way way) {
    open_.emplace_back(decoded, position, start, marker, id, depth, way, 0, 0, launching_);
    if (way == BegunRange::Way::kMark) ++pairs_[decoded.subject];
  }

  /// The time that this thread's launches have covered since an open range began.
  Nanos launching_in(const BegunRange& range) const { return launching_ - range.launching_before; }

  /// Of a range that ends now: the one that began last before it, since all that are still open
  /// end later.
  const BegunRange* parent_of(const BegunRange& range) const {
    const auto [place, back] = way_to_parent(range);
    return back <= place ? &open_[place - back] : nullptr;
  }

  /// A launch is reported when it ends, and so after those inside it, which it takes the place of.
  void add_launch(Interval time) {
    constexpr std::size_t kMostInOneLaunch = std::size_t{1} << 16;
    for (; !launches_.empty() && launches_.back().start >= time.start; launches_.pop_back()) {
      launching_ -= launches_.back().length();
      time.end = std::max(time.end, launches_.back().end);
    }
    if (!launches_.empty())
      time.start = std::min(std::max(time.start, launches_.back().end), time.end);
    launching_ = saturating_add(launching_, time.length());
    if (launches_.size() == kMostInOneLaunch) launches_.pop_front();
    launches_.push_back(time);
  }

  BegunRange* pushed(std::uint32_t domain, std::uint32_t depth) {
    return latest([&](const BegunRange& range) {
      return range.way == BegunRange::Way::kPush && range.decoded.domain_number == domain &&
             range.depth == depth;
    });
  }

  BegunRange* started(RangeId id) {
    const auto is_it = [id](const BegunRange& range) {
      return range.way == BegunRange::Way::kStart && range.id == id;
    };
    if (!open_.empty() && is_it(open_.back())) return &open_.back();
    // A start is the last to carry its id.
    const auto after = std::ranges::upper_bound(open_, id, {}, &BegunRange::id);
    return after != open_.begin() && is_it(*(after - 1)) ? &*(after - 1) : nullptr;
  }

  BegunRange* marked(NameId pair) {
    if (pairs_[pair] == 0) return nullptr;
    return latest([&](const BegunRange& range) {
      return range.way == BegunRange::Way::kMark && range.decoded.subject == pair;
    });
  }

  BegunRange* launched(std::uint32_t number) {
    return latest([&](const BegunRange& range) {
      return range.way == BegunRange::Way::kLaunch && range.depth == number;
    });
  }

  BegunRange* at(Position position) {
    const auto found = std::ranges::lower_bound(open_, position, {}, &BegunRange::position);
    return found != open_.end() && found->position == position &&
                   found->way != BegunRange::Way::kClosed
               ? &*found
               : nullptr;
  }

  /// Removes a range that has ended.
  [[gnu::always_inline]] void close(BegunRange* range, Nanos end) {
    const auto [place, back] = way_to_parent(*range);
    if (back <= place) {
      BegunRange& parent = open_[place - back];
      parent.in_children += std::max<Nanos>(0, end - std::max(range->start, parent.covered_until));
      parent.covered_until = std::max(end, parent.covered_until);
    }
    if (range->way == BegunRange::Way::kMark) --pairs_[range->decoded.subject];
    if (range == &open_.back()) {
      closed_ -= back - 1;
      open_.erase(open_.end() - back, open_.end());
      return;
    }
    range->way = BegunRange::Way::kClosed;
    range->depth = back;
    if (2 * ++closed_ > open_.size()) remove_if([](const BegunRange&) { return false; });
  }

  /// Removes those for which `give_up` returns true.
  template <class GiveUp>
  void remove_if(GiveUp give_up) {
    closed_ = 0;
    std::erase_if(open_, [&](const BegunRange& range) {
      if (range.way == BegunRange::Way::kClosed) return true;
      if (!give_up(range)) return false;
      if (range.way == BegunRange::Way::kMark) --pairs_[range.decoded.subject];
      return true;
    });
  }

 private:
  /// A range's place, and how far before it an open one is: further than the first, if none is.
  std::pair<std::uint32_t, std::uint32_t> way_to_parent(const BegunRange& range) const {
    const auto place = static_cast<std::uint32_t>(&range - open_.data());
    std::uint32_t back = 1;
    while (back <= place && open_[place - back].way == BegunRange::Way::kClosed)
      back += open_[place - back].depth;
    return {place, back};
  }

  template <class Matches>
  BegunRange* latest(Matches matches) {
    for (BegunRange* range = open_.data() + open_.size(); range != open_.data();) {
      if (matches(*--range)) return range;
    }
    return nullptr;
  }

  std::vector<BegunRange> open_;
  std::size_t closed_ = 0;
  std::map<NameId, std::size_t> pairs_;
  /// The latest that are inside no other.
  std::deque<Interval> launches_;
  Nanos launching_ = 0;
};

}  // namespace stepwatch::recording
