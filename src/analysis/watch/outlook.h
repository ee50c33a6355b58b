#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "analysis/watch/monitor.h"
#include "output/text/terminal.h"

namespace stepwatch {

/// All that `watch` shows of a job at one moment.
struct Outlook {
  enum class Phase : std::uint8_t { kAwaited, kRunning, kEnded };

  std::string folder;
  Phase phase = Phase::kAwaited;
  /// Those that have a recording.
  std::size_t ranks = 0;
  std::optional<std::int64_t> world_size;
  /// That of the rank which is furthest behind.
  std::optional<StepId> step;
  /// Since any rank last began or ended a step.
  Nanos since_step = 0;
  Pace pace;
  std::vector<Finding> raised;
  /// Over all attempts.
  std::map<Finding::Kind, std::int64_t> ever_raised;
  /// By the watcher's wall clock.
  Nanos time = 0;
};

/// The live view. It fits the terminal in both directions, with a line to spare.
std::string render_outlook(const Outlook& outlook, const Terminal& terminal);
/// An entry of the log. In a terminal it is a paragraph, and elsewhere one line.
std::string render_alert(const Alert& alert, const Terminal& terminal);

/// In Prometheus's text format. It has at most 50 series, whatever the size of the job.
std::string render_metrics(const Outlook& outlook);
/// How every such text begins.
constexpr std::string_view kStartOfMetrics = "# HELP stepwatch_";

}  // namespace stepwatch
