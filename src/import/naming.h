#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/ids.h"

/// Conventions for the names of files and folders that several profilers share.
namespace stepwatch {

/// The number in `rank-34.json`, `rank0` or `trace_rank_2`.
std::optional<Rank> rank_named_in(std::string_view name);

/// The number in `TP-0-DP-1`, `dp1_pp0_tp0` or `replica_1`.
std::optional<std::int64_t> replica_named_in(std::string_view name);

/// The number that is the `n`th `_`-separated field from the end, counting from 1.
std::optional<std::int64_t> field_from_end(std::string_view name, int n);

/// The host in a name that PyTorch made as `<host>_<pid>` and `fields` more fields.
std::string host_before(std::string_view name, int fields);

}  // namespace stepwatch
