#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/packed_rows.h"
#include "model/collective_names.h"
#include "model/profile.h"

namespace stepwatch {

/// What the times of a collective are.
enum class Timing : std::uint8_t {
  kOnDevice,
  kOnHost,
  /// It was timed between two markers on a stream, so only its length is real.
  kLengthOnly,
  /// Those of a call that returns before the collective is over.
  kOnlyQueued,
};

/// What the collectives that a rank runs again and again have in common. Sends and receives count
/// as collectives here.
struct CollectiveKind {
  /// Empty if unknown.
  std::string group;
  /// What the file calls the operation.
  std::string name;
  Operation operation = Operation::kOther;
  std::optional<std::int64_t> group_size;
  std::optional<Rank> peer;
  Timing timing = Timing::kOnDevice;
  /// Its sequence numbers may begin anew in each capture.
  bool is_numbered_by_capture = false;
  /// The recorder has followed it, so its waits and numbers are known and need no inference.
  bool is_tracked = false;

  friend auto operator<=>(const CollectiveKind&, const CollectiveKind&) = default;
};

/// What ties a collective to the work of its own rank.
struct Dependencies {
  Nanos launched = 0;
  /// When the host had launched it, and all that was launched before it had been computed.
  Nanos released = 0;
  /// When the rank stood still until it ended. Empty if it was hidden behind work.
  std::optional<Interval> blocked;
  /// How long the host took to launch all that lies between the collective before and this one.
  Nanos launching = 0;
  /// The device ran dry in between, so the host had no lead left.
  bool follows_idle = true;
  std::int32_t stream = kNoStream;
};

struct Collective {
  Interval time;
  std::optional<StepId> step;
  std::optional<std::int64_t> sequence;
  std::optional<std::int64_t> bytes;
  std::uint32_t kind = 0;
  /// An index into the profile's tasks or, if it has no communication task, its host collectives.
  /// It is 0 once the profile is gone.
  std::uint32_t origin = 0;
  StatedWait stated;
  Dependencies ties;
  /// Of a message, how many kernels its step had run when it began. A recording counts waits.
  std::optional<std::uint32_t> kernels_before;
  End end = End::kExact;

  // For packing: its other times as distances from its start and its end, and back again.
  void make_relative() {
    move_ties(-1);
    add(time.end, time.start, -1);
  }
  STEPWATCH_INLINE void make_absolute() {
    add(time.end, time.start, 1);
    move_ties(1);
  }

 private:
  /// It wraps around, since a damaged message can bring any times.
  static void add(Nanos& to, Nanos time, std::uint64_t sign) {
    to = static_cast<Nanos>(to + sign * time);
  }

  STEPWATCH_INLINE void move_ties(std::uint64_t sign) {
    add(ties.launched, time.start, sign);
    add(ties.released, time.start, sign);
    if (!ties.blocked) return;
    add(ties.blocked->start, time.start, sign);
    add(ties.blocked->end, time.end, sign);
  }
};

using Collectives = PackedRows<Collective>;

/// A ProcessGroup that has outlived its profile.
struct DeclaredGroup {
  std::string name;
  std::vector<Rank> members;
  std::optional<GroupRole> role;

  friend auto operator<=>(const DeclaredGroup&, const DeclaredGroup&) = default;
};

}  // namespace stepwatch
