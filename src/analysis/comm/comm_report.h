#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "analysis/comm/matching.h"
#include "table/distribution.h"
#include "table/table.h"

namespace stepwatch {

/// The matches of one group, operation and size.
struct CollectiveRow {
  std::string group;
  Operation operation = Operation::kOther;
  std::optional<std::int64_t> bytes;
  std::int64_t count = 0;
  Distribution transfer;
  Distribution wait;
  std::optional<double> bus_bytes_per_s;
  std::optional<Rank> last_rank;
  std::optional<double> last_share;
};

struct CommunicationReport {
  /// Each with a name of its own.
  std::vector<Group> groups;
  /// The costliest first.
  std::vector<CollectiveRow> collectives;
};

/// A name for each of the matching's groups, which no other has.
std::vector<std::string> name_groups(const Matching& matching);

/// Whether `hits` of `tries` is more often than chance would give any of `rivals`, each of which
/// would be `expected` to have so many.
bool is_beyond_chance(std::int64_t hits, std::int64_t tries, double expected, std::size_t rivals);

/// `groups` and `collectives`.
std::vector<Table> communication_tables(const CommunicationReport& report);

std::string_view name_of(GroupRole role);

}  // namespace stepwatch
