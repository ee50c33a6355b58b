#pragma once

#include "import/reader.h"

namespace stepwatch::trace_json {

/// Reads a Chrome trace written by Kineto, by Ascend's profiler or by `export`.
void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
          Warnings& warnings);

}  // namespace stepwatch::trace_json
