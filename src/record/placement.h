#pragma once

#include <string>

#include "format/recording.h"
#include "record/host.h"

/// Where a recording's file goes, and how it comes to be. Failures throw std::system_error.
namespace stepwatch::record {

/// Whether reserved space in `folder`, which need not exist, can be mapped without the risk of a
/// stall on the network or of SIGBUS on a full copy-on-write disk.
bool is_safe_to_map(const std::string& folder);

/// A path in `folder` that no other recording has.
std::string choose_path(const std::string& folder, const recording::Header& header);

/// Makes the file and its folder. It appears with its header, or not at all.
OwnFile create_recording(const std::string& path, const recording::Header& header);

/// The same without a name, on local storage.
OwnFile create_local_recording(const recording::Header& header);

}  // namespace stepwatch::record
