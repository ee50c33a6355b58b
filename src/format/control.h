#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/numbers.h"

/// The file through which `stepwatch control` reaches the processes that record into a folder.
/// Requests are appended as lines, so that none is lost to the next, and a process follows those
/// that come after its own start.
namespace stepwatch::control {

constexpr std::string_view kFileName = ".stepwatch-control";
/// A line that asks every process for its stack.
constexpr std::string_view kStacksLine = "stacks";

/// The values are those of stepwatch_level.
enum class Level : std::uint8_t { kOff, kRanges, kL0, kL1 };
constexpr std::array<std::string_view, 4> kLevelNames = {"off", "ranges", "l0", "l1"};

constexpr std::string_view name_of(Level level) {
  return kLevelNames[static_cast<std::size_t>(level)];
}

constexpr std::optional<Level> parse_level(std::string_view name) {
  const auto* const found = std::ranges::find(kLevelNames, name);
  if (found == kLevelNames.end()) return std::nullopt;
  return static_cast<Level>(found - kLevelNames.begin());
}

/// As a line: `level=l1 steps=5 ranks=0-3 ranks=7-7`. Unknown keys are passed over.
struct Request {
  Level level = Level::kRanges;
  /// For this many whole steps and then back; 0 for good.
  std::int64_t steps = 0;
  /// Inclusive spans. Empty for every process.
  std::vector<std::pair<std::int64_t, std::int64_t>> ranks;
  /// With the word `detail` in place of a level, it asks for those steps to be timed in detail.
  bool is_for_detail = false;

  bool is_for(std::int64_t rank) const {
    return ranks.empty() || std::ranges::any_of(ranks, [rank](const auto& span) {
             return span.first <= rank && rank <= span.second;
           });
  }

  std::string to_line() const {
    std::string line = is_for_detail ? "detail" : std::string("level=").append(name_of(level));
    if (steps > 0) line += " steps=" + std::to_string(steps);
    for (const auto& [first, last] : ranks) {
      line += " ranks=" + std::to_string(first) + '-' + std::to_string(last);
    }
    return line + '\n';
  }

  /// Empty for a line that makes no sense.
  static std::optional<Request> from_line(std::string_view line) {
    Request request;
    std::optional<Level> level;
    while (!line.empty()) {
      const std::string_view word = line.substr(0, line.find(' '));
      line.remove_prefix(std::min(word.size() + 1, line.size()));
      const std::string_view value = word.substr(word.find('=') + 1);
      if (word.starts_with("level=")) level = parse_level(value);
      request.is_for_detail |= word == "detail";
      if (word.starts_with("steps=")) request.steps = parse_digits(value).value_or(-1);
      if (!word.starts_with("ranks=")) continue;
      const auto first = parse_digits(value.substr(0, value.find('-')));
      const auto last = parse_digits(value.substr(value.find('-') + 1));
      if (!first || !last) return std::nullopt;
      request.ranks.emplace_back(*first, *last);
    }
    if (level.has_value() == request.is_for_detail || request.steps < 0) return std::nullopt;
    request.level = level.value_or(request.level);
    return request;
  }
};

}  // namespace stepwatch::control
