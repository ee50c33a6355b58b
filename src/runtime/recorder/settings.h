#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "format/control.h"
#include "format/environment.h"
#include "runtime/recorder/events/domains.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder {

/// What to record, and where. A forked child keeps its parent's.
struct Settings {
  /// Absolute, since the host may change its working folder.
  std::string folder;
  std::string run;
  std::uint64_t max_size = environment::kDefaultMaxSize;
  DomainFilter filter;
  control::Level level = control::Level::kRanges;
  /// Whether to record locally and copy, since the folder is unsafe to map.
  bool is_mirrored = false;
  /// From the process that this one was forked from.
  bool is_inherited = false;

  /// Empty unless `stepwatch run`, or the user, has named a folder.
  static std::optional<Settings> from_environment();
  static Settings from_options(const char* folder, const stepwatch_options& options);
};

/// `options` as this version knows them, whichever version's header the caller used.
stepwatch_options complete(const stepwatch_options* options) noexcept;

}  // namespace stepwatch::recorder
