#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cli/subcommand.h"

/// The shells' scripts know no command or option. They ask the executable, which has their
/// declarations.
namespace stepwatch::cli {

/// The first argument with which the scripts ask.
constexpr std::string_view kCompletionRequest = "--complete";

/// Answers for the last of `words`, which follow the program's name. The first line is `words`,
/// `files`, `folders`, or `command N` where word N, from 1, begins another program's command line.
/// After `words`, each line is a candidate, a tab and its description.
std::string complete(std::span<const Subcommand> subcommands, std::span<char* const> words);

}  // namespace stepwatch::cli
