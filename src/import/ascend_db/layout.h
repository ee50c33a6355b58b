#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "import/importer.h"

/// How Ascend's profilers name and arrange their files, traces included.
namespace stepwatch::ascend_db {

/// The tool whose naming convention a database follows.
enum class Producer : std::uint8_t { kUnknown, kTorchNpu, kMindSpore, kMsprof, kMsmonitor };

Producer producer_of(std::string_view file_name);

/// Metadata only helps, so a file that cannot be read counts as empty.
nlohmann::json read_metadata(const InputPath& file);

/// Whether the file is one of the CSV tables that are written beside a profile.
bool is_profiler_csv(const Path& path);

/// Of a capture, keeps only what was parsed from its raw data last.
void narrow_to_parsed(Folder& folder, Warnings& warnings);

void describe_by_layout(Source& source);

}  // namespace stepwatch::ascend_db
