#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "model/operators.h"

namespace stepwatch::ascend_sums {

struct ListedCollective {
  std::string name;
  std::string group;
  std::optional<StepId> step;
  std::optional<double> start_us;
  std::optional<double> elapsed_ms;
  /// Zero where the profiler could not tell.
  std::optional<double> transit_ms;
};

struct SideFiles {
  std::vector<StatedBreakdown> steps;
  std::vector<ListedCollective> collectives;
  /// By group, the highest number of a member that was exchanged with.
  std::map<std::string, std::int64_t> last_members;
};

// Each adds what its file has, and throws Error.
void read_analysis_database(const InputPath& file, SideFiles& found);
void read_step_times(const InputPath& csv, SideFiles& found);
void read_communication(const InputPath& json, SideFiles& found);
void read_communication_matrix(const InputPath& json, SideFiles& found);

}  // namespace stepwatch::ascend_sums
