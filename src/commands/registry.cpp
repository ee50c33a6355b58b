#include "commands/registry.h"

#include <fmt/format.h>

#include <array>

namespace stepwatch::commands {

std::span<const engine::Command> all() {
  static const std::array commands = {status_command(),  summary_command(), memory_command(),
                                      compare_command(), export_command(),  cluster_command()};
  return commands;
}

const engine::Command& find(std::string_view name) {
  for (const engine::Command& command : all()) {
    if (command.usage.name == name) return command;
  }
  throw Error(fmt::format("there is no command {}", name));
}

}  // namespace stepwatch::commands
