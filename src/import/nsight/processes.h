#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>

#include "import/cuda_calls.h"
#include "import/importer.h"
#include "sqlite/scan.h"

namespace stepwatch::nsight {

/// One traced process, while its profile is built.
struct Process {
  explicit Process(const Choices& choices) : builder(choices), launches(builder) {}

  Profile& profile() { return builder.profile(); }

  ProfileBuilder builder;
  LaunchTable launches;
  CudaCalls calls;
  std::unordered_map<std::int64_t, ThreadIndex> threads;
  std::unordered_map<std::int64_t, NameId> names;
};

/// The processes of one file, and what its rows refer to.
class Processes {
 public:
  Processes(const sqlite::Database& database, Choices choices, Warnings& warnings);

  /// For a `globalPid` or a `globalTid`. Throws Error if there are too many.
  Process& of(std::int64_t global_id);
  ThreadIndex thread(Process& process, std::int64_t global_id);

  std::optional<std::string_view> string(std::optional<std::int64_t> id) const;
  /// A missing string is counted and replaced.
  NameId name(Process& process, std::optional<std::int64_t> id);

  /// Columns 0 and 1 as start and end. A row without a usable pair is counted.
  std::optional<Interval> interval(const sqlite::Row& row, std::string_view table);

  /// By their global ids, without the bits of a thread.
  std::map<std::int64_t, Process>& all() { return processes_; }

 private:
  const sqlite::Database* database_;
  Choices choices_;
  Warnings* warnings_;
  StringPool texts_;
  SortedIndex<std::int64_t, NameId> strings_;
  std::unordered_map<std::int64_t, std::optional<std::int64_t>> thread_names_;
  std::map<std::int64_t, Process> processes_;
};

}  // namespace stepwatch::nsight
