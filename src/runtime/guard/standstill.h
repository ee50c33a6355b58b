#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"

namespace stepwatch::guard {

/// Where a rank's training thread stands.
enum class Place : std::uint8_t {
  /// The rank does not say, as when it is suspended or its host is dead.
  kSilent,
  /// It may wait there all the same, as in a backward pass or for its device.
  kElsewhere,
  kCollective,
  kVote,
};

/// How many operations a rank has issued in one process group.
struct Count {
  /// When all ranks were last between two steps. Members whose numbers differ there send and
  /// receive, so their present numbers cannot be compared.
  std::int64_t before = 0;
  std::int64_t now = 0;
};

struct Position {
  Place place = Place::kSilent;
  /// By the name of the group.
  std::map<std::string, Count> counts;
};

struct Root {
  std::vector<Rank> ranks;
  /// If not, these are only the ranks that cannot be shown to wait, and must not be blamed.
  bool is_certain = false;

  bool operator==(const Root&) const = default;
};

/// Finds the ranks that others wait for, and that wait for nobody. `ranks` is by rank.
Root find_root(std::span<const Position> ranks);

}  // namespace stepwatch::guard
