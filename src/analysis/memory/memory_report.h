#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/time.h"
#include "base/warnings.h"
#include "table/table.h"

namespace stepwatch {

using Bytes = std::int64_t;

/// One domain's memory on one device.
struct MemoryPool {
  /// Empty for the host.
  std::optional<std::int64_t> device;
  std::string domain;

  friend auto operator<=>(const MemoryPool&, const MemoryPool&) = default;
};

struct MemoryPeak {
  Bytes bytes = 0;
  Nanos time = 0;
  std::optional<StepId> step;
  std::optional<std::string> range;
};

struct MemoryUse {
  /// Of the regions; empty if there never was one.
  std::optional<MemoryPeak> peak;
  std::optional<Bytes> heap_peak;
  /// From the end of the first step to the end of the last; empty with fewer than two.
  std::optional<double> growth_per_step;
  /// In regions.
  Bytes unreleased = 0;
};

struct MemoryStep {
  StepId step = 0;
  Bytes peak = 0;
  Bytes at_end = 0;
  /// Since the step's start.
  Bytes growth = 0;
};

struct PoolUse {
  MemoryPool pool;
  MemoryUse use;
  std::vector<MemoryStep> steps;
};

/// What one range registered in one step under one name, and never released.
struct Unreleased {
  MemoryPool pool;
  bool is_heap = false;
  std::string name;
  std::optional<std::string> range;
  std::optional<StepId> step;
  std::int64_t count = 0;
  Bytes bytes = 0;
};

struct RankMemory {
  Rank rank = 0;
  /// Of all pools together.
  MemoryUse use;
  std::int64_t double_releases = 0;
  std::int64_t unknown_releases = 0;
  std::int64_t double_registrations = 0;
  std::vector<PoolUse> pools;
  /// Largest first.
  std::vector<Unreleased> unreleased;
};

/// The level of a pool over time, thinned out so that its highs and lows remain.
struct MemoryCurve {
  struct Point {
    /// By the host's clock.
    Nanos time = 0;
    Bytes bytes = 0;
  };

  MemoryPool pool;
  bool is_heap = false;
  std::vector<Point> points;
};

/// The result of `memory`.
struct MemoryReport {
  std::vector<RankMemory> ranks;
  std::vector<Warning> warnings;
};

std::vector<Table> memory_tables(const MemoryReport& report);

}  // namespace stepwatch
