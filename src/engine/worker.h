#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/command.h"

/// What other machines do for a Coordinator. Each takes and returns messages. Relative paths start
/// from `base`, the client's folder.
namespace stepwatch::engine {

/// Throws Error for an unknown name.
using CommandFinder = const Command& (*)(std::string_view name);

/// Returns a Listing.
std::string list_files(const std::vector<Path>& paths, const Path& base);
/// Returns a PartialResult.
std::string run_task(std::string_view message, const Path& base, CommandFinder find_command);
/// Makes one of several.
std::string merge_partial_results(std::span<const std::string_view> messages,
                                  CommandFinder find_command);

}  // namespace stepwatch::engine
