#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "sim/trace.h"

namespace stepwatch::sim {

/// Consecutive items of one of a program's lists.
struct Slice {
  int first = 0;
  int count = 0;

  template <class Item>
  std::span<const Item> of(const std::vector<Item>& items) const {
    return std::span(items).subspan(first, count);
  }
};

/// A message, and how it meets those of other ranks.
struct Leg {
  Message message;
  /// The nth legs of all `parties` on a channel belong together.
  int channel = 0;
  int parties = 0;
  /// The longest of the parties' counts.
  Nanos transfer = 0;
  Nanos scatter = 0;
};

struct Kernel {
  std::string_view name;
  /// 0 computes, and each communicator has one of the others.
  int stream = 0;
  /// Earlier kernels whose events it waits for.
  Slice waits;
  /// With any, it lasts until all are done, and has no `length`.
  Slice legs;
  Nanos length = 0;
  Interval time;
};

/// A step of the host thread.
struct Instruction {
  enum class Type : std::uint8_t { kLaunch, kSynchronize, kOpen, kClose };

  Type type = Type::kLaunch;
  /// The one that it launches or waits for.
  int kernel = 0;
  /// Of the range that it opens.
  std::string_view name;
  /// Other host code that comes first.
  Nanos before = 0;
  /// If nothing blocks it.
  Nanos length = 0;
  Interval time;
};

/// Where a step ends in a program's lists.
struct StepEnd {
  std::size_t instructions = 0;
  std::size_t kernels = 0;
};

constexpr std::string_view kStepRange = "ProfilerStep";

/// All that one rank does, and for how long. Only `execute` knows when, and fills in each `time`.
struct Program {
  std::vector<Instruction> instructions;
  std::vector<Kernel> kernels;
  std::vector<int> waits;
  std::vector<Leg> legs;
  std::vector<StepEnd> steps;
  int streams = 1;
};

}  // namespace stepwatch::sim
