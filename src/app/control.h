#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "app/command.h"
#include "base/file.h"

namespace stepwatch::app {

struct ControlOptions {
  Path folder;
  /// One of level_names().
  std::string level;
  std::string ranks = "all";
  /// 0 for good.
  std::int64_t steps = 0;
};

std::vector<std::string> level_names();

ExitStatus run_control(const ControlOptions& options);

}  // namespace stepwatch::app
