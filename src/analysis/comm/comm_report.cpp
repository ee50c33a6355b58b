#include "analysis/comm/comm_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

#include "analysis/comm/roles.h"
#include "base/interruption.h"
#include "base/sort_rows.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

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

class RowTally {
 public:
  void add(const Communication& communication, const Matching& matching, const Match& match,
           std::optional<std::int64_t> bytes) {
    const std::span<const Member> members = matching.members_of(match);
    Distribution transfer;
    transfer.add(match.transfer);
    transfer.attribute_to(communication.ranks[match.last.value_or(members.front().rank)].rank);
    if (match.is_timed) row_.transfer.merge(transfer);
    for (const Member member : members) {
      const Nanos wait = matching.outcomes[member.rank][member.index].wait;
      waits_[communication.ranks[member.rank].rank].add(wait);
    }
    if (match.last) ++lasts_[communication.ranks[*match.last].rank];
    ++row_.count;
    bytes_ += static_cast<double>(bytes.value_or(0));
    if (match.is_timed) timed_bytes_ += static_cast<double>(bytes.value_or(0));
    // Otherwise the transfer holds the wait for whoever is absent.
    is_transfer_known_ &= !match.lacks_members && bytes;
    members_ = match.count;
  }

  CollectiveRow finish(std::string group, Operation operation, bool has_size) && {
    row_.group = std::move(group);
    row_.operation = operation;
    if (has_size) row_.bytes = to_nanos(bytes_ / static_cast<double>(row_.count));
    for (auto& [rank, waits] : waits_) {
      waits.attribute_to(rank);
      row_.wait.merge(waits);
    }
    if (is_transfer_known_ && row_.transfer.sum() > 0 && members_ > 1)
      row_.bus_bytes_per_s = 1e9 * timed_bytes_ / static_cast<double>(row_.transfer.sum()) *
                             bus_factor(operation, members_);
    name_the_last();
    return std::move(row_);
  }

 private:
  void name_the_last() {
    if (lasts_.empty()) return;
    const auto [rank, hits] =
        *std::ranges::max_element(lasts_, {}, [](const auto& one) { return one.second; });
    const std::int64_t tries = waits_[rank].count();
    if (!is_beyond_chance(hits, tries, static_cast<double>(tries) / members_, waits_.size()))
      return;
    row_.last_rank = rank;
    row_.last_share = static_cast<double>(hits) / static_cast<double>(row_.count);
  }

  CollectiveRow row_;
  std::map<Rank, Distribution> waits_;
  std::map<Rank, std::int64_t> lasts_;
  double bytes_ = 0;
  double timed_bytes_ = 0;
  std::uint32_t members_ = 0;
  bool is_transfer_known_ = true;
};

std::vector<CollectiveRow> tally_collectives(const Communication& communication,
                                             const Matching& matching,
                                             std::span<const Group> groups) {
  std::map<std::pair<std::uint32_t, Operation>, std::set<std::optional<std::int64_t>>> sizes;
  for (const Match& match : matching.matches) {
    auto& seen = sizes[{match.group, match.operation}];
    if (seen.size() <= kMostSizes) seen.insert(bytes_of(communication, matching.members_of(match)));
  }
  std::map<std::tuple<std::uint32_t, Operation, std::optional<std::int64_t>>, RowTally> tallies;
  for (const Match& match : matching.matches) {
    check_interruption();
    const auto bytes = bytes_of(communication, matching.members_of(match));
    const bool is_rounded = bytes && sizes[{match.group, match.operation}].size() > kMostSizes;
    const auto size =
        is_rounded ? std::optional<std::int64_t>(std::bit_floor<std::uint64_t>(*bytes)) : bytes;
    tallies[{match.group, match.operation, size}].add(communication, matching, match, bytes);
  }
  std::vector<CollectiveRow> rows;
  for (auto& [key, tally] : tallies) {
    const auto [group, operation, size] = key;
    rows.push_back(std::move(tally).finish(groups[group].name, operation, size.has_value()));
  }
  sort_rows(rows, std::greater{}, [](const CollectiveRow& row) {
    return row.transfer.mean() * static_cast<double>(row.wait.count()) +
           static_cast<double>(row.wait.sum());
  });
  return rows;
}

}  // namespace

std::string_view name_of(GroupRole role) {
  constexpr std::array kNames = {"data", "tensor", "pipeline", "expert"};
  return kNames.at(static_cast<std::size_t>(role));
}

std::vector<std::string> name_groups(const Matching& matching) {
  std::map<std::string_view, int> uses;
  for (const Group& group : matching.groups) ++uses[group.name];
  std::vector<std::string> names;
  std::map<std::string, int> taken;
  for (const Group& group : matching.groups) {
    const std::string ranks = numbered("rank", group.ranks);
    std::string name = group.name;
    if (name.empty()) {
      name = ranks;
    } else if (uses[group.name] > 1) {
      name += fmt::format(" ({})", ranks);
    }
    if (const int earlier = taken[name]++; earlier > 0) name += fmt::format(" #{}", earlier + 1);
    names.push_back(std::move(name));
  }
  return names;
}

std::optional<std::int64_t> bytes_of(const Communication& communication,
                                     std::span<const Member> members) {
  std::optional<std::int64_t> bytes;
  for (const Member member : members)
    bytes = std::max(bytes, communication.ranks[member.rank].collectives[member.index].bytes);
  return bytes;
}

bool is_beyond_chance(std::int64_t hits, std::int64_t tries, double expected, std::size_t rivals) {
  constexpr double kFalseAlarms = 0.05;
  const auto k = static_cast<double>(hits);
  const auto n = static_cast<double>(tries);
  if (k <= expected || expected <= 0) return false;
  // Chernoff's bound on the binomial tail.
  const double surprise =
      k * std::log(k / expected) + (k < n ? (n - k) * std::log((n - k) / (n - expected)) : 0);
  return surprise > std::log(static_cast<double>(rivals) / kFalseAlarms);
}

CommunicationReport report_communication(const Communication& communication,
                                         const Matching& matching,
                                         std::span<const std::optional<std::int64_t>> stages) {
  CommunicationReport report{matching.groups};
  const std::vector<std::string> names = name_groups(matching);
  const auto roles = find_roles(communication, matching, stages);
  for (std::size_t i = 0; i < names.size(); ++i) {
    report.groups[i].name = names[i];
    report.groups[i].role = roles[i];
  }
  report.collectives = tally_collectives(communication, matching, report.groups);
  sort_rows(report.groups, {},
            [](const Group& group) { return std::tie(group.ranks, group.name); });
  return report;
}

std::vector<Table> communication_tables(const CommunicationReport& report) {
  using enum Unit;
  using Row = CollectiveRow;
  return {
      make_table("groups", "A communication group that was used.", report.groups,
                 column("group", &Group::name, "Its name or, if it has none, its ranks in words."),
                 column("ranks", &Group::ranks,
                        "Its members; those that were seen, if no file lists them."),
                 column("role", &Group::role,
                        "`data`, `tensor`, `pipeline` or `expert`; null if that is not clear.")),
      make_table(
          "collectives",
          "The [matched collectives](definitions.md#wait) of one group, operation and size. The "
          "costliest comes first.",
          report.collectives, column("group", &Row::group, "As in `groups`."),
          column("operation", &Row::operation,
                 "Such as `all_reduce`. A `send` counts with its receive."),
          column("bytes", &Row::bytes, kBytes,
                 "The largest buffer of a member. Where sizes vary, the mean of those within a "
                 "factor of two."),
          column("count", &Row::count, kCount,
                 "How many there were, each counted once for all its members."),
          column("transfer_ns", &Row::transfer, kDuration,
                 "The time from the last arrival, where a member saw the end. Its ranks are those "
                 "that came last."),
          column("wait_ns", &Row::wait, kDuration, "How long each member waited for that arrival."),
          column("bus_bytes_per_s", &Row::bus_bytes_per_s,
                 "The bus bandwidth of the transfers, as nccl-tests defines it; null if a size or "
                 "a member is missing."),
          column("last_rank", &Row::last_rank,
                 "The rank that came last most often; null if chance explains that."),
          column("last_share", &Row::last_share, kFraction, "At how many of them it did."))};
}

}  // namespace stepwatch
