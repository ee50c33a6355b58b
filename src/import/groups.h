#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "model/profile.h"

/// What frameworks say about their communication groups, and about the size of a message.
namespace stepwatch {

/// From a group's description, such as `mesh_tp`, `dp_cp` or `PIPELINE_MODEL_PARALLEL_GROUP`.
std::optional<GroupRole> role_described(std::string_view description);

/// Of a list such as `[0, 2, 4]`. Empty if it is none, or leaves some out.
std::vector<Rank> parse_members(std::string_view list);

/// Adds the groups of PyTorch's `pg_config`.
void add_torch_groups(const nlohmann::json& config, Profile& profile);

/// Adds the groups of Ascend's `parallel_group_info`, and takes the rank's stage from them.
void add_ascend_groups(const nlohmann::json& info, Profile& profile);

/// The bytes of `count` elements of a type as PyTorch or HCCL names it.
std::optional<std::int64_t> bytes_of(std::optional<std::int64_t> count, std::string_view type);

/// The size of a collective's buffer, from the bytes that NCCL or HCCL counted. Of a gather or a
/// scatter they count one member's share.
std::optional<std::int64_t> whole_buffer(std::string_view name, std::optional<std::int64_t> counted,
                                         std::optional<std::int64_t> group_size);

}  // namespace stepwatch
