#pragma once

#include <string_view>

namespace stepwatch {

/// Whether a range is named like a checkpoint or an evaluation.
bool is_chore(std::string_view name);

}  // namespace stepwatch
