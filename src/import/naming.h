#pragma once

#include <optional>
#include <string_view>

#include "import/source.h"

/// What the names of files and folders say about a profile.
namespace stepwatch::naming {

constexpr std::string_view kAscendOutputFolder = "ASCEND_PROFILER_OUTPUT";

/// The tool that gives its databases such a name.
Producer producer_of(std::string_view file_name);

/// Whether the name ends in .json or .json.gz.
bool is_json(std::string_view file_name);

/// Whether a file of this name would be missed if it turned out not to be a profile.
bool suggests_trace(std::string_view file_name);

/// The number in `rank-34.json`, `rank0` or `trace_rank_2`.
std::optional<Rank> rank_in(std::string_view name);

/// Fills in what the path of `source`, and the metadata files around it, tell.
void describe(Source& source);

}  // namespace stepwatch::naming
