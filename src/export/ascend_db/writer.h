#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>

#include "base/file.h"
#include "base/pending_output.h"
#include "model/profile.h"

namespace stepwatch::ascend_db {

/// How far a rank's ids have got, for its next capture window.
struct Ids {
  std::int64_t strings = 0;
  std::int64_t calls = 0;
  std::int64_t annotations = 0;
  std::int64_t tasks = 0;
  std::int64_t collectives = 0;
};

/// Writes profiles as torch_npu does: a folder with a capture folder for each rank.
class Writer {
 public:
  /// Throws Error if `folder` has anything in it.
  explicit Writer(const Path& folder)
      : name_(folder), folder_(folder, PendingOutput::Kind::kFolder) {}

  /// Reads the profile's bulk. `on_device` says when each range that it holds ran there. Returns
  /// false if it has ranges and tasks, but no range has a task, on which msprof-analyze fails.
  bool add(Profile& profile, Rank rank, std::span<const std::optional<Interval>> on_device);
  void finish() { folder_.commit(); }

 private:
  Path name_;
  PendingOutput folder_;
  std::map<Rank, Ids> ids_;
};

}  // namespace stepwatch::ascend_db
