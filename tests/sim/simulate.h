#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/warnings.h"
#include "model/sink.h"
#include "sim/scenario.h"
#include "sim/topology.h"
#include "sim/trace.h"

/// Simulates parallel training jobs whose faults are known, to measure how often the analysis names
/// the right one and what it costs. It follows the frameworks, and knows nothing of the analysis.
///
/// A rank is one host thread, a compute stream, and a stream for each communicator. The host runs
/// ahead until it synchronises or fills the launch queue. A collective, or a send with its receive,
/// ends a transfer's time after its last member has begun. Nothing competes: overlapped kernels do
/// not slow one another, and groups do not share links.
///
/// training_loop.h writes each rank's calls down with their costs, which conditions.h subjects to
/// noise and the fault. execute.h finds when each happens, and capture.h keeps what a profiler
/// would. A twin then runs with the same random numbers and no fault. What it saves is the gain.
namespace stepwatch::sim {

struct Truth {
  /// As `kind_of` gives it.
  std::string kind;
  /// In order.
  std::vector<Rank> ranks;
  std::optional<std::string> range;
  /// The mean step time over all ranks, from `first_step` on. A step ends when its host code and
  /// all that it launched have.
  Nanos step = 0;
  /// By how much the twin's is shorter.
  Nanos gain = 0;
  /// Set for a fault that begins during the capture.
  std::optional<StepId> first_step;
  /// The same two for each step from the first on.
  std::vector<Nanos> steps;
  std::vector<Nanos> gains;
};

struct Run {
  /// Those that were captured, in order.
  std::vector<RankTrace> ranks;
  Truth truth;
  int world_size = 0;
  std::vector<Group> groups;
  Metadata metadata;
};

/// Throws std::logic_error if the job deadlocks.
Run simulate(const Scenario& scenario);
/// The same without the traces.
Truth truth_of(const Scenario& scenario);

/// Whose names collectives have.
enum class Library : std::uint8_t { kNccl, kHccl };

/// Pushes a profile for each rank, as an importer would.
void push(const Run& run, Parts parts, const ProfileSink& sink, Warnings& warnings,
          Library library = Library::kNccl);

// Each writes into `folder`, which it makes if need be, and throws Error.
void write_kineto(const Run& run, const Path& folder);
void write_ascend_db(const Run& run, const Path& folder);
void write_timeline(const Run& run, const Path& folder);

}  // namespace stepwatch::sim
