#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/sort_rows.h"
#include "base/text.h"
#include "compat/msprof/outliers.h"
#include "compat/msprof/recipe.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

struct Operator {
  std::string group;
  std::string name;
  Interval device;
};

struct Member {
  Rank rank = 0;
  Interval device;
};

/// The members of each collective, by its name.
using Group = std::map<std::string, std::vector<Member>>;

/// A collective that gave votes.
struct SlowOperator {
  std::string ranks;
  std::string name;
  std::string group;
  Nanos timestamp = 0;
  Statistics statistics;
};

struct Votes {
  Rank rank = 0;
  std::int64_t count = 0;
};

std::vector<Operator> map_votes(const Profile& profile, const Batch&, StepBounds window,
                                const Options&, Warnings& warnings) {
  std::vector<Operator> operators;
  for (const auto& [device, name, type, group, dispatched, data_type, bytes] :
       profile.operators.communication) {
    if (!name || !group || !dispatched || !window.includes(*dispatched)) continue;
    if (contains_any(profile.names[*name], {"send", "receive"})) continue;
    operators.push_back(
        {std::string(profile.names[*group]), std::string(profile.names[*name]), device});
  }
  if (operators.empty()) warnings.add(Problem::kNoRecipeData, "no collectives with a CANN call");
  return operators;
}

/// The rank that comes last waits least, so an unusually short duration is a vote against it.
std::optional<SlowOperator> take_votes(std::vector<Member> members, std::vector<Votes>& votes) {
  std::ranges::stable_sort(members, {},
                           [](const Member& member) { return member.device.length(); });
  std::vector<Nanos> durations;
  for (const Member& member : members) durations.push_back(member.device.length());
  members.resize(count_short_outliers(durations));
  if (members.empty()) return std::nullopt;

  std::ranges::stable_sort(members, {}, &Member::rank);
  SlowOperator slow{.timestamp = kMaxTime, .statistics = describe(durations)};
  for (const Member& member : members) {
    slow.ranks += fmt::format("{}{}", slow.ranks.empty() ? "" : ",", member.rank);
    slow.timestamp = std::min(slow.timestamp, member.device.start);
    const auto known = std::ranges::find(votes, member.rank, &Votes::rank);
    ++(known != votes.end() ? *known : votes.emplace_back(Votes{member.rank})).count;
  }
  return slow;
}

Result tabulate(std::vector<Votes> votes, std::vector<SlowOperator> operators) {
  sort_rows(operators, {}, &SlowOperator::timestamp);
  return {{{own_table("SlowRank", std::move(votes), their_column("rankId", &Votes::rank),
                      their_column("slowAffectCount", &Votes::count)),
            "rank_stats.csv"},
           {own_table("SlowOpStats", std::move(operators),
                      their_column("SlowRank", &SlowOperator::ranks),
                      their_column("OpName", &SlowOperator::name),
                      their_column("GroupName", &SlowOperator::group),
                      their_column("Timestamp", &SlowOperator::timestamp),
                      statistics_columns(&SlowOperator::statistics)),
            "slow_op_stats.csv"}}};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param): every recipe has this signature.
Result reduce_votes(std::vector<OfRank<std::vector<Operator>>> ranks, const Options&,
                    Warnings& warnings) {
  std::map<std::string, Group> groups;
  for (const auto& [rank, operators] : ranks) {
    for (const Operator& one : operators) groups[one.group][one.name].push_back({rank, one.device});
  }
  if (groups.empty()) return {};

  std::vector<Votes> votes;
  std::vector<SlowOperator> operators;
  for (auto& [group_name, group] : groups) {
    const std::size_t size = group.begin()->second.size();
    if (std::ranges::any_of(group,
                            [size](const auto& entry) { return entry.second.size() != size; })) {
      warnings.add(Problem::kUnevenGroup, group_name);
      continue;
    }
    for (auto& [name, members] : group) {
      if (auto slow = take_votes(std::move(members), votes)) {
        slow->name = name;
        slow->group = group_name;
        operators.push_back(std::move(*slow));
      }
    }
  }
  if (votes.empty()) warnings.add(Problem::kNoVotes);
  return tabulate(std::move(votes), std::move(operators));
}

}  // namespace

Recipe slow_rank() {
  return make_recipe<map_votes, reduce_votes>(
      "slow_rank", "SlowRankAnalysis", {Part::kCommunicationOperators, Part::kDispatchTimes});
}

}  // namespace stepwatch::msprof
