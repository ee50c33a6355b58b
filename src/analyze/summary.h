#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyze/digest.h"
#include "base/pattern.h"

namespace stepwatch {

/// One capture window of one rank.
struct Window {
  Rank rank = 0;
  std::string source;
  Origin origin;
  Timeline timeline;
};

/// Which names a report lists. It hides rows and never changes a figure.
struct NameFilter {
  std::vector<std::string> domains;
  Patterns names;

  bool admits(std::string_view name) const { return names.empty() || names.found_in(name); }
  bool admits(const QualifiedName& name) const;
};

/// The windows of each rank must be in time order. The report's warnings are left to the caller.
Report summarise(NameTotals totals, std::vector<Window> windows, const NameFilter& filter);

}  // namespace stepwatch
