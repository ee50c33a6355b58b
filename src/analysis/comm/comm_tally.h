#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analysis/comm/comm_report.h"

namespace stepwatch {

/// What a CollectiveRow is made of.
struct CollectiveTally {
  struct OfMember {
    Rank rank = 0;
    std::int64_t matches = 0;
    std::int64_t came_last = 0;
  };

  std::int64_t count = 0;
  Distribution transfer;
  Distribution wait;
  /// In the order of their ranks.
  std::vector<OfMember> ranks;
  double bytes = 0;
  double timed_bytes = 0;
  /// In the latest match.
  std::uint32_t members = 0;
  bool is_transfer_known = true;

  void merge(const CollectiveTally& later);
};

/// The matches of a job, or of several stretches of one, added up.
struct CommunicationTally {
  struct BySize {
    /// There were too many sizes, so those within a factor of two go together.
    bool is_rounded = false;
    std::map<std::optional<std::int64_t>, CollectiveTally> tallies;
  };
  struct OfGroup {
    Group group;
    std::map<Operation, BySize> operations;
  };

  /// Each with a name of its own.
  std::vector<OfGroup> groups;

  void merge(CommunicationTally later);
  CommunicationReport finish() &&;
};

/// `stages` has one for each rank.
CommunicationTally tally_communication(const Communication& communication, const Matching& matching,
                                       std::span<const std::optional<std::int64_t>> stages);

}  // namespace stepwatch
