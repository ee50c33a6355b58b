#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/warnings.h"
#include "model/profile.h"

/// What Ascend's profilers sum up beside their events: in analysis.db, or in step_trace_time.csv,
/// communication.json and communication_matrix.json.
namespace stepwatch::ascend_db {

constexpr const char* kAnalysisDatabase = "analysis.db";
constexpr const char* kStepTimesFile = "step_trace_time.csv";
constexpr const char* kCommunicationFile = "communication.json";

struct SideFiles {
  std::vector<StatedBreakdown> steps;
  StatedCommunication communication;
  /// By group, the highest number of a member that was exchanged with.
  std::map<NameId, std::int64_t> last_members;
  /// Whether the communication was read from JSON.
  bool is_text = false;
};

/// Reads those that lie beside `file`. The database has all that the others do, unless it was
/// written without some of its tables. A damaged one is reported as `problem`, and the others
/// are used.
SideFiles read_side_files(const InputPath& file, Problem problem, Warnings& warnings);

/// A time in `unit` nanoseconds; empty unless it is a possible one.
std::optional<Nanos> nanos_of(std::optional<double> time, double unit);

/// All that is not transit counts as wait.
StatedWait stated_wait_of(const StatedCommunication::Time& collective, const SideFiles& found);

/// Takes `parallel_group_info`.
void add_stated_groups(const nlohmann::json& info, StatedCommunication& stated);

/// From the `distributed_args` of the profiler_metadata.json in a capture's folder.
StatedCommunication::Layout read_layout(const Path& capture_folder);

}  // namespace stepwatch::ascend_db
