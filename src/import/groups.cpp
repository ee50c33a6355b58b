#include "import/groups.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <string>

#include "base/text.h"
#include "import/json_values.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

std::vector<Rank> members_listed(const nlohmann::json& list) {
  if (!list.is_array()) return {};
  std::vector<Rank> members;
  for (const nlohmann::json& member : list) {
    if (!member.is_number_integer() || member.get<Rank>() < 0) return {};
    members.push_back(member.get<Rank>());
  }
  return members;
}

std::vector<Rank> members_at(const nlohmann::json& group, const char* key) {
  const auto list = group.find(key);
  return list != group.end() ? members_listed(*list) : std::vector<Rank>();
}

std::optional<std::int64_t> element_size(std::string_view type) {
  const std::string name = ascii_lowercase(type);
  if (contains_any(name, {"complexdouble", "128"})) return 16;
  if (contains_any(name, {"complexfloat", "double", "long", "64"})) return 8;
  if (contains_any(name, {"half", "short", "16"})) return 2;
  if (contains_any(name, {"byte", "char", "bool", "8"})) return 1;
  if (contains_any(name, {"float", "int", "32"})) return 4;
  return std::nullopt;
}

}  // namespace

std::optional<GroupRole> role_described(std::string_view description) {
  const std::string text = "_" + ascii_lowercase(description) + "_";
  const bool is_data = contains_any(text, {"_dp_", "_edp_", "_fsdp_", "_data_", "modulo_exp"});
  const bool is_tensor = contains_any(text, {"_tp_", "_etp_", "_tensor_"});
  if (contains_any(text, {"_pp_", "_pipeline_"}))
    return is_data || is_tensor ? std::nullopt : std::optional(GroupRole::kPipeline);
  if (is_data) return is_tensor ? std::nullopt : std::optional(GroupRole::kData);
  if (contains_any(text, {"_ep_", "_exp_", "_expert_model_", "_expert_parallel_"}))
    return GroupRole::kExpert;
  return is_tensor ? std::optional(GroupRole::kTensor) : std::nullopt;
}

std::vector<Rank> parse_members(std::string_view list) {
  return members_listed(nlohmann::json::parse(list, nullptr, /*allow_exceptions=*/false));
}

void add_torch_groups(const nlohmann::json& config, Profile& profile) {
  for (const nlohmann::json& group : config) {
    std::vector<Rank> members = members_at(group, "ranks");
    // The group of all ranks needs no list, which would be long.
    if (members.empty() || std::ssize(members) == profile.origin.world_size) continue;
    profile.groups.push_back({profile.names.intern(text_at(group, "pg_name")), std::move(members),
                              role_described(text_at(group, "pg_desc"))});
  }
}

void add_ascend_groups(const nlohmann::json& info, Profile& profile) {
  if (!info.is_object()) return;
  for (const auto& [name, group] : info.items()) {
    const std::string description = text_at(group, "group_name");
    if (description == "pp") profile.origin.stage = whole_number_at(group, "group_rank");
    profile.groups.push_back({profile.names.intern(name), members_at(group, "global_ranks"),
                              role_described(description)});
  }
}

std::optional<std::int64_t> bytes_of(std::optional<std::int64_t> count, std::string_view type) {
  const auto size = element_size(type);
  if (!count || !is_count(*count) || !size) return std::nullopt;
  return *count * *size;
}

std::optional<std::int64_t> whole_buffer(std::string_view name, std::optional<std::int64_t> counted,
                                         std::optional<std::int64_t> group_size) {
  const Operation operation = operation_named(name);
  // What it counts of an all-to-all depends on the variant.
  if (operation == Operation::kAllToAll || counted <= 0) return std::nullopt;
  if (operation != Operation::kAllGather && operation != Operation::kReduceScatter) return counted;
  std::int64_t whole = 0;
  if (!counted || !group_size || __builtin_mul_overflow(*counted, *group_size, &whole))
    return std::nullopt;
  return whole;
}

}  // namespace stepwatch
