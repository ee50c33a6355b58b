#include <map>
#include <set>

#include "compat/msprof/stated.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

struct GroupsOfRank {
  /// Whether it carries sends and receives, and its digest.
  std::set<std::pair<bool, std::string>> used;
  std::vector<StatedCommunication::Group> declared;
};

struct MappedGroup {
  std::string_view type;
  std::string ranks;
  std::string digest;
  StatedCommunication::Group declared;
};

GroupsOfRank map_groups(const Profile& profile, const Batch&, StepBounds, const Options&,
                        Warnings& warnings) {
  const StatedCommunication& stated = profile.stated_communication;
  GroupsOfRank groups{.declared = stated.groups};
  for (const StatedCommunication::Time& one : stated.times)
    groups.used.emplace(one.is_message, stated.text(one.subject.group));
  if (groups.used.empty())
    warnings.add(Problem::kNoRecipeData, "no communication in analysis.db or communication.json");
  return groups;
}

Result reduce_groups(const std::vector<OfRank<GroupsOfRank>>& ranks, const Options&, Warnings&) {
  std::map<std::pair<bool, std::string>, std::set<Rank>> members;
  std::map<std::string, StatedCommunication::Group> declared;
  for (const auto& [rank, groups] : ranks) {
    for (const auto& group : groups.used) members[group].insert(rank);
    for (const auto& group : groups.declared) declared.try_emplace(group_digest(group.id), group);
  }
  std::vector<MappedGroup> rows;
  for (const auto& [key, seen] : members) {
    rows.push_back({key.first ? "p2p" : "collective", rank_set({seen.begin(), seen.end()}),
                    key.second, declared[key.second]});
  }
  using Declared = StatedCommunication::Group;
  return {
      {{.table = own_table(
            "CommunicationGroupMapping", std::move(rows), their_column("type", &MappedGroup::type),
            their_column("rank_set", &MappedGroup::ranks),
            their_column("group_name", &MappedGroup::digest),
            columns_of(&MappedGroup::declared, their_column("group_id", &Declared::id),
                       their_column("pg_name", &Declared::description))),
        .csv_name = "communication_group_mapping.csv",
        .is_for_insight = true}}};
}

}  // namespace

Recipe communication_group_map() {
  return make_recipe<map_groups, reduce_groups>("communication_group_map", "CommunicationGroupMap",
                                                kStatedParts);
}

}  // namespace stepwatch::msprof
