#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "base/warnings.h"
#include "import/source.h"

namespace stepwatch {

/// worker2 before worker10.
bool comes_naturally_before(const Path& a, const Path& b);

/// Lists the files among and below `paths` that may hold a profile, each once, in natural order.
/// Hidden entries are passed over unless named in `paths`.
std::vector<Source> discover(std::span<const Path> paths, Warnings& warnings);

/// The last step of `discover`, for sources that several calls of it have found.
void settle(std::vector<Source>& sources);

struct RunChoice {
  /// As `--run` gives it.
  std::string_view id;
  /// Whether a rank that has started to record counts before its first event.
  bool keeps_silent = false;
};

/// The same, but of recordings only those of one run, with one source for each rank. Throws Error
/// if there is no such run.
std::vector<Source> discover_run(std::span<const Path> paths, const RunChoice& choice,
                                 Warnings& warnings);

}  // namespace stepwatch
