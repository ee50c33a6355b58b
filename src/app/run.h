#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "base/file.h"

namespace stepwatch::app {

struct RunOptions {
  Path folder;
  /// As typed; empty for the default.
  std::string max_size;
  /// Empty for the default.
  std::string level;
  bool watches_torch = false;
  /// Each may list several, with commas.
  std::vector<std::string> domain_include;
  std::vector<std::string> domain_exclude;
  std::vector<std::string> command;
};

/// Becomes the command, with an environment that makes it record. So signals, the terminal and the
/// exit status are the command's own. Returns only if it cannot be started.
ExitStatus run_recorded(const RunOptions& options);

}  // namespace stepwatch::app
