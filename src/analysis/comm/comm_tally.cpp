#include "analysis/comm/comm_tally.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <iterator>
#include <tuple>

#include "analysis/comm/roles.h"
#include "base/interruption.h"
#include "base/sort_rows.h"

namespace stepwatch {
namespace {

using BySize = CommunicationTally::BySize;
using OfMember = CollectiveTally::OfMember;

/// Beyond so many sizes of one operation in a group, those within a factor of two share a row.
constexpr std::size_t kMostSizes = 32;

/// What nccl-tests multiplies by, so that the figure is that of a link whatever the group's size.
double bus_factor(Operation operation, double members) {
  if (operation == Operation::kAllReduce) return 2 * (members - 1) / members;
  const bool has_shares = operation == Operation::kAllGather ||
                          operation == Operation::kReduceScatter ||
                          operation == Operation::kAllToAll || operation == Operation::kGather ||
                          operation == Operation::kScatter;
  return has_shares ? (members - 1) / members : 1;
}

OfMember& member_of(CollectiveTally& tally, Rank rank) {
  const auto found = std::ranges::lower_bound(tally.ranks, rank, {}, &OfMember::rank);
  return found != tally.ranks.end() && found->rank == rank ? *found
                                                           : *tally.ranks.insert(found, {rank});
}

std::optional<std::int64_t> rounded(std::optional<std::int64_t> bytes) {
  return bytes ? std::optional<std::int64_t>(std::bit_floor<std::uint64_t>(*bytes)) : bytes;
}

void round_sizes(BySize& sizes) {
  sizes.is_rounded = true;
  for (const auto& [bytes, tally] : std::exchange(sizes.tallies, {}))
    sizes.tallies[rounded(bytes)].merge(tally);
}

/// Rounds the sizes once there are too many.
CollectiveTally& tally_of(BySize& sizes, std::optional<std::int64_t> bytes) {
  if (!sizes.is_rounded && sizes.tallies.size() == kMostSizes && !sizes.tallies.contains(bytes))
    round_sizes(sizes);
  return sizes.tallies[sizes.is_rounded ? rounded(bytes) : bytes];
}

void add_match(const Communication& communication, const Matching& matching, const Match& match,
               BySize& sizes) {
  const Members members = matching.members_of(match);
  const auto bytes = match.bytes;
  CollectiveTally& tally = tally_of(sizes, bytes);
  const Rank last = communication.ranks[match.last.value_or(members.front().rank)].rank;
  if (match.is_timed) tally.transfer.add(match.transfer, last);
  for (const Member member : members) {
    const Rank rank = communication.ranks[member.rank].rank;
    tally.wait.add(matching.outcome_of(member).wait, rank);
    ++member_of(tally, rank).matches;
  }
  if (match.last) ++member_of(tally, last).came_last;
  ++tally.count;
  tally.bytes += static_cast<double>(bytes.value_or(0));
  if (match.is_timed) tally.timed_bytes += static_cast<double>(bytes.value_or(0));
  // Otherwise the transfer holds the wait for whoever is absent.
  tally.is_transfer_known &= !match.lacks_members && bytes;
  tally.members = match.count;
}

void name_the_last(const CollectiveTally& tally, CollectiveRow& row) {
  const auto most = std::ranges::max_element(tally.ranks, {}, &OfMember::came_last);
  if (most == tally.ranks.end() ||
      !is_beyond_chance(most->came_last, most->matches,
                        static_cast<double>(most->matches) / tally.members, tally.ranks.size()))
    return;
  row.last_rank = most->rank;
  row.last_share = static_cast<double>(most->came_last) / static_cast<double>(tally.count);
}

CollectiveRow make_row(std::string group, Operation operation, bool has_size,
                       CollectiveTally tally) {
  CollectiveRow row{.group = std::move(group),
                    .operation = operation,
                    .count = tally.count,
                    .transfer = std::move(tally.transfer),
                    .wait = std::move(tally.wait)};
  if (has_size) row.bytes = to_nanos(tally.bytes / static_cast<double>(tally.count));
  if (tally.is_transfer_known && row.transfer.sum() > 0 && tally.members > 1)
    row.bus_bytes_per_s = 1e9 * tally.timed_bytes / static_cast<double>(row.transfer.sum()) *
                          bus_factor(operation, tally.members);
  name_the_last(tally, row);
  return row;
}

void merge_group(CommunicationTally::OfGroup& total, const CommunicationTally::OfGroup& later) {
  Group& group = total.group;
  std::vector<Rank> ranks;
  std::ranges::set_union(group.ranks, later.group.ranks, std::back_inserter(ranks));
  group.ranks = std::move(ranks);
  if (later.group.role) group.role = later.group.role;
  for (const auto& [operation, more] : later.operations) {
    BySize& sizes = total.operations[operation];
    if (more.is_rounded && !sizes.is_rounded) round_sizes(sizes);
    for (const auto& [bytes, tally] : more.tallies) tally_of(sizes, bytes).merge(tally);
  }
}

}  // namespace

void CollectiveTally::merge(const CollectiveTally& later) {
  count += later.count;
  transfer.merge(later.transfer);
  wait.merge(later.wait);
  for (const OfMember& more : later.ranks) {
    OfMember& member = member_of(*this, more.rank);
    member.matches += more.matches;
    member.came_last += more.came_last;
  }
  bytes += later.bytes;
  timed_bytes += later.timed_bytes;
  members = later.members;
  is_transfer_known &= later.is_transfer_known;
}

void CommunicationTally::merge(CommunicationTally later) {
  std::map<std::string, std::size_t> places;
  for (const OfGroup& known : groups) places.emplace(known.group.name, places.size());
  for (OfGroup& more : later.groups) {
    if (const auto place = places.find(more.group.name); place != places.end()) {
      merge_group(groups[place->second], more);
    } else {
      groups.push_back(std::move(more));
    }
  }
}

CommunicationReport CommunicationTally::finish() && {
  CommunicationReport report;
  for (auto& [group, operations] : groups) {
    for (auto& [operation, sizes] : operations) {
      for (auto& [bytes, tally] : sizes.tallies)
        report.collectives.push_back(
            make_row(group.name, operation, bytes.has_value(), std::move(tally)));
    }
    report.groups.push_back(std::move(group));
  }
  sort_rows(report.collectives, std::greater{}, [](const CollectiveRow& row) {
    return row.transfer.mean() * static_cast<double>(row.wait.count()) +
           static_cast<double>(row.wait.sum());
  });
  sort_rows(report.groups, {},
            [](const Group& group) { return std::tie(group.ranks, group.name); });
  return report;
}

CommunicationTally tally_communication(const Communication& communication, const Matching& matching,
                                       std::span<const std::optional<std::int64_t>> stages) {
  CommunicationTally tally;
  std::vector<std::string> names = name_groups(matching);
  const auto roles = find_roles(communication, matching, stages);
  for (std::size_t i = 0; i < names.size(); ++i) {
    const Group& group = matching.groups[i];
    tally.groups.push_back({{std::move(names[i]), group.ranks, group.size, roles[i]}});
  }
  for (const Match& match : matching.matches) {
    check_interruption();
    add_match(communication, matching, match,
              tally.groups[match.group].operations[match.operation]);
  }
  return tally;
}

}  // namespace stepwatch
