#pragma once

#include <string>
#include <vector>

#include "app/command.h"
#include "app/options.h"

namespace stepwatch::app {

struct ExportOptions {
  std::vector<Path> paths;
  /// `perfetto` or `ascend-db`.
  std::string target = "perfetto";
  Path output;
  /// Those by name do not apply.
  Filters filters;
};

ExitStatus run_export(const ExportOptions& options);

}  // namespace stepwatch::app
