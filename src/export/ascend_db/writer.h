#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>

#include "base/file.h"
#include "base/pending_output.h"
#include "model/sink.h"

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

  /// Calls `on_unlinked` if the profile has ranges and tasks, but no range has a task, on which
  /// msprof-analyze fails.
  std::unique_ptr<EventSink> add(Profile& profile, Rank rank, std::function<void()> on_unlinked);
  void finish() { folder_.commit(); }

 private:
  Path name_;
  PendingOutput folder_;
  std::map<Rank, Ids> ids_;
};

}  // namespace stepwatch::ascend_db
