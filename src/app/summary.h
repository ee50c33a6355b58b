#pragma once

#include <memory>
#include <vector>

#include "app/command.h"
#include "app/gathering.h"
#include "app/options.h"
#include "app/result.h"

namespace stepwatch::app {

struct SummaryOptions {
  std::vector<Path> paths;
  Filters filters;
  Presentation presentation;
  /// If other machines have done the reading.
  Gathering* gathering = nullptr;
};

std::unique_ptr<Result> make_summary(const SummaryOptions& options, Warnings& warnings);

ExitStatus run_summary(const SummaryOptions& options);

}  // namespace stepwatch::app
