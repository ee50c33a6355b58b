#pragma once

#include <string_view>

namespace stepwatch {

/// Whether a range is named like a checkpoint or an evaluation.
bool is_chore(std::string_view name);

/// Whether a range is named like the fetching of a batch.
bool is_input_range(std::string_view name);

}  // namespace stepwatch
