#pragma once

#include <string>
#include <string_view>

namespace stepwatch::trace_json {

/// Rewrites one event whose writer did not escape its strings: quotes, backslashes, control
/// characters, bytes that are not UTF-8, and keys that lack their opening quote. The result is
/// valid JSON only if nothing else was wrong.
std::string escape_event(std::string_view event);

}  // namespace stepwatch::trace_json
