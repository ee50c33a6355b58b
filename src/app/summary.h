#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "app/command.h"
#include "base/file.h"

namespace stepwatch::app {

/// The options of `stepwatch summary`, as typed.
struct SummaryOptions {
  std::vector<Path> paths;
  /// Empty to go by the name of the output.
  std::string format;
  Path output;
  std::string ranks = "all";
  std::string steps = "all";
  std::vector<std::string> domains;
  std::vector<std::string> names;
  std::vector<std::string> as_range;
  std::size_t top = 10;
  unsigned jobs = 0;
};

ExitStatus run_summary(const SummaryOptions& options);

}  // namespace stepwatch::app
