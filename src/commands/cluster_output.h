#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "compat/msprof/recipe.h"

namespace stepwatch::commands {

struct FinishedRecipe {
  const msprof::Recipe* recipe = nullptr;
  msprof::Result result;
  /// The others only complete a database for MindStudio Insight.
  bool is_asked_for = true;
};

/// Of those that were asked for.
std::vector<Table> tables_of(std::span<const FinishedRecipe> results);

/// Writes the files that msprof-analyze would below `folder`, for its `--export_type`, and returns
/// their paths. An overview of some ranks or steps replaces none that is there, unless it was asked
/// for.
std::vector<Path> write_recipe_files(std::span<const FinishedRecipe> results, const Path& folder,
                                     std::string_view export_type, bool is_whole_job);

}  // namespace stepwatch::commands
