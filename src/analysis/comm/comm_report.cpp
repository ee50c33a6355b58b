#include "analysis/comm/comm_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "table/make_table.h"

namespace stepwatch {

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
