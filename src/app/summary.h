#pragma once

#include <vector>

#include "app/command.h"
#include "app/options.h"

namespace stepwatch::app {

struct SummaryOptions {
  std::vector<Path> paths;
  Filters filters;
  Presentation presentation;
};

ExitStatus run_summary(const SummaryOptions& options);

}  // namespace stepwatch::app
