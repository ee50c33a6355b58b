#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "sim/random.h"
#include "sim/scenario.h"
#include "sim/topology.h"
#include "sim/trace.h"

namespace stepwatch::sim {

/// The first key of each random number of a job.
enum class Topic : std::uint8_t {
  kWork,
  kDevice,
  kLoading,
  kPause,
  kLink,
  kLength,
  kRouter,
  kClock
};

/// A host that stands still before the first pass in one direction.
struct Pause {
  Nanos length = 0;
  bool is_in_backward = false;
  std::string_view range;
};

/// What noise and the fault do to a job's costs. The twin has the noise alone, and where the fault
/// is work that is shared unevenly, the same work shared evenly.
class Conditions {
 public:
  Conditions(const Scenario& job, bool is_twin);

  const Scenario& job() const { return *job_; }
  const Topology& topology() const { return topology_; }
  const Fault& fault() const { return fault_; }
  Random random(Topic topic) const { return Random(job_->seed).at(topic); }

  bool strikes(FaultType type, Rank rank, int step) const;

  /// Factors on times. `ranges` are those that are open.
  double device_factor(Rank rank, int step, std::span<const std::string_view> ranges) const;
  double host_factor(Rank rank, int step) const;
  Nanos loading(Rank rank, int step) const;
  Pause pause(Rank rank, int step) const;
  /// Of the `count`th leg of a step on `channel`.
  Nanos transfer(const Message& message, Rank rank, int step, int channel, int count) const;

  int layers_of(int stage) const;
  /// A factor on all that a layer costs, by which the twin has fractions of layers.
  double layer_size() const { return layer_size_; }
  /// A factor on kernels that are quadratic in the length, by which the twin has as much of them.
  double attention_size() const { return attention_size_; }
  /// Over the mean.
  double sequence_length(int batch, int step, int microbatch) const;
  /// The tokens that the rank's experts get, over the mean.
  double expert_load(Rank rank, int step, int microbatch, int layer) const;

 private:
  bool is_active(FaultType type, int step) const;
  double mean_power_of_lengths(int power) const;

  const Scenario* job_;
  Topology topology_;
  Fault fault_;
  double layer_size_ = 1;
  double attention_size_ = 1;
  double mean_length_ = 1;
};

}  // namespace stepwatch::sim
