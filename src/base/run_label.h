#pragma once

#include <string>

#include "base/time.h"

namespace stepwatch {

/// Which of a folder's recorded runs, or attempts of one, a result is of.
struct RunLabel {
  /// As `--run` takes it.
  std::string id;
  /// When its first process began to record, by that host's clock.
  Nanos began = 0;

  /// "job@2, begun 2026-03-01 14:05:09 UTC".
  std::string display() const;
};

}  // namespace stepwatch
