#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "model/profile.h"

namespace stepwatch::ascend_db {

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

/// A time in `unit` nanoseconds; empty unless it is a possible one.
std::optional<Nanos> nanos_of(std::optional<double> time, double unit);

/// All that is not transit counts as wait.
StatedWait stated_wait_of(const ListedCollective& collective, const SideFiles& found);

/// The file of this name beside `file`, compressed or not.
std::optional<InputPath> find_beside(const InputPath& file, std::string_view name);

// Each adds what its file has, and throws Error.
void read_analysis_database(const InputPath& file, SideFiles& found);
void read_step_times(const InputPath& csv, SideFiles& found);
void read_communication(const InputPath& json, SideFiles& found);
void read_communication_matrix(const InputPath& json, SideFiles& found);

}  // namespace stepwatch::ascend_db
