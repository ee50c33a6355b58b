#pragma once

#include <string_view>
#include <vector>

#include "base/file.h"

namespace stepwatch {

/// Writes a notebook that plots a recipe's CSV files in `folder`, and the module that it imports.
/// Returns the files written.
std::vector<Path> add_notebook(std::string_view recipe, const Path& folder, FileSet& files);

}  // namespace stepwatch
