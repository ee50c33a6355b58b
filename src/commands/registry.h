#pragma once

#include <span>
#include <string_view>

#include "engine/command.h"

/// The commands that read profiles. Each has a file here, which declares its options and joins an
/// analysis to the engine.
namespace stepwatch::commands {

engine::Command status_command();
engine::Command summary_command();
engine::Command memory_command();
engine::Command compare_command();
engine::Command export_command();
engine::Command cluster_command();

/// In the order of the help.
std::span<const engine::Command> all();

/// Throws Error if there is none.
const engine::Command& find(std::string_view name);

}  // namespace stepwatch::commands
