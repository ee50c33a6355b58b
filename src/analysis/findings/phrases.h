#pragma once

#include <string>
#include <string_view>

#include "analysis/findings/finding.h"

/// What the sentences of several findings share.
namespace stepwatch::phrases {

/// "6.0 ms"
std::string brief(Nanos time);

/// In backticks, and cut short if it is long.
std::string in_backticks(std::string_view name);

/// "costs the job 6.0 ms a step (36%)"
std::string costs(const Gain& gain);

/// "would make a step 281 ms (13%) shorter"
std::string would_gain(const Gain& gain);

}  // namespace stepwatch::phrases
