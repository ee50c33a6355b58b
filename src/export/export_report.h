#pragma once

#include <string>
#include <vector>

#include "analysis/comm/clock_offset.h"
#include "base/warnings.h"
#include "table/table.h"

namespace stepwatch {

/// What `export` wrote.
struct ExportReport {
  std::string output;
  /// As `--to` names it.
  std::string target;
  std::vector<Rank> ranks;
  /// Only a timeline has one clock, and so has these.
  std::vector<ClockOffset> clocks;
  std::vector<Warning> warnings;

  bool is_timeline() const { return target == "perfetto"; }
};

std::vector<Table> export_tables(const ExportReport& report);

/// A sentence each.
std::vector<std::string> describe_export(const ExportReport& report);

}  // namespace stepwatch
