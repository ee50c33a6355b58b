#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analysis/job/job.h"
#include "analysis/summary/report.h"
#include "base/pattern.h"

namespace stepwatch {

/// Which names a report lists. It hides rows, and never changes a figure or the verdict.
struct NameFilter {
  std::vector<std::string> domains;
  Patterns names;

  bool admits(std::string_view name) const { return names.empty() || names.found_in(name); }
  bool admits(const QualifiedName& name) const;
};

/// `verdict` is that of the job. The report's warnings are left to the caller.
Report summarise(Job job, Verdict verdict, const NameFilter& filter);

}  // namespace stepwatch
