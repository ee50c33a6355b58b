#pragma once

#include <string>

#include "format/recording.h"
#include "runtime/recorder/host/private_file.h"

/// Where a recording's file goes, and how it comes to be. Failures throw std::system_error.
namespace stepwatch::recorder {

/// A path in `folder` that no other recording has.
std::string choose_path(const std::string& folder, const recording::Header& header);

/// Makes the file and its folder. It appears with its header, or not at all.
PrivateFile create_recording(const std::string& path, const recording::Header& header);

/// A path on local storage, for the original of a mirror.
std::string choose_local_path();

}  // namespace stepwatch::recorder
