#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/warnings.h"

namespace stepwatch::engine {

enum class ExitStatus : int {  // NOLINT(performance-enum-size)
  kDone = 0,
  kNothingUsable = 1,
  kWrongUsage = 2,
  kInputLost = 3,
  kRegression = 4,
  kJobStopped = 5,
  // As in a shell, for a command that `run` cannot start.
  kCannotExecute = 126,
  kNotFound = 127,
};

struct Outcome {
  ExitStatus status = ExitStatus::kDone;
  std::vector<Warning> warnings;
  /// Empty unless the command failed.
  std::string error;
};

/// Runs a command, and prints its warnings and its failure, if any, to standard error.
Outcome run_command(const std::function<void(Warnings&)>& command);

}  // namespace stepwatch::engine
