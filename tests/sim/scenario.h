#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/time.h"

namespace stepwatch::sim {

constexpr Nanos kMicrosecond = 1'000;
constexpr Nanos kMillisecond = 1'000'000;
constexpr int kRanksPerHost = 8;

constexpr std::int64_t scaled(std::int64_t amount, double factor) {
  return static_cast<std::int64_t>(static_cast<double>(amount) * factor);
}

enum class Layout : std::uint8_t { kDdp, kFsdp, kTensor, kGPipe, kOneFOneB, kInterleaved, kExpert };

/// What a communicator joins. A model group has all the ranks that share one copy of the model.
enum class Axis : std::uint8_t { kWorld, kData, kTensor, kPipeline, kExpert, kModel };

enum class FaultType : std::uint8_t {
  kNone,
  /// The kernels of `ranks` take `factor` times as long: all, or those launched in `range`.
  kSlowDevice,
  /// Their host code takes `factor` times as long.
  kSlowHost,
  /// Their data comes `delay` later.
  kSlowLoader,
  /// Each chunk of `stage` has `extra_layers` more.
  kSlowStage,
  /// Transfers take `factor` times as long in the group on `axis`, or pipeline pair, of `ranks`.
  kSlowLink,
  /// Sequences are up to `factor` times as long as the shortest.
  kSequenceLengths,
  /// The one of `ranks` gets `factor` times its share of its group's tokens.
  kHotExpert,
  /// The host of `ranks[i]` pauses for `delay` in `steps[i]`.
  kStall,
  /// After `steps`, `ranks` write for `delay`.
  kCheckpoint,
  /// After `steps`, `ranks` run forward passes by themselves for about `delay`.
  kEvaluation,
  /// On all ranks, kernels take `factor` times as long and data comes `delay` later.
  kSlowdown,
};

struct Fault {
  FaultType type = FaultType::kNone;
  /// In order, but for a stall.
  std::vector<Rank> ranks;
  double factor = 1;
  Nanos delay = 0;
  /// For a pause or periodic work, the range that it has to itself. Empty for none.
  std::string range;
  /// 0 if it was there before the capture.
  int first_step = 0;
  /// Empty for all.
  std::vector<int> steps;
  int stage = 0;
  int extra_layers = 0;
  Axis axis = Axis::kData;
  /// All ranks meet after periodic work.
  bool has_barrier = false;
};

/// What a healthy job suffers. All zero for none.
struct Noise {
  /// The standard deviation of a kernel's time, as a share. Hosts, transfers and routers follow it.
  double jitter = 0;
  /// A device is lastingly slower or faster by up to this share.
  double device_spread = 0;
  /// The share of the loading time that has a heavy tail.
  double loading_tail = 0;
  /// The longest of the pauses, of which the whole job has one in several steps.
  Nanos pause = 0;
  /// Members see a collective end up to this much apart.
  Nanos scatter = 0;
  /// A host's clock is off by up to these.
  Nanos skew = 0;
  double drift = 0;
};

/// What the profiler records, which depends on its version.
struct Metadata {
  /// On kernels: the group's name, size and members. Groups are declared in any case.
  bool has_groups = true;
  bool has_bytes = true;
  bool has_peers = true;
  bool has_hosts = true;
  /// The framework says what each group is for, as recent Megatron-LM does.
  bool has_descriptions = false;
};

struct Scenario {
  Layout layout = Layout::kDdp;
  /// Copies of the whole model, or for FSDP its shards.
  int replicas = 2;
  int stages = 1;
  int tensor = 1;
  /// The ranks over which one copy's experts are spread.
  int experts = 1;
  /// The parts of the model that an interleaved stage holds.
  int chunks = 1;
  /// A multiple of `stages` if interleaved.
  int microbatches = 1;
  /// In each chunk of each stage.
  int layers = 4;
  /// Those captured, which count from 1. Step 0 warms up.
  int steps = 10;

  /// One layer's kernels for one microbatch. Backward takes twice as long.
  Nanos forward = 2 * kMillisecond;
  Nanos optimizer = kMillisecond;
  /// An embedding, a loss or a copy.
  Nanos small_kernel = 10 * kMicrosecond;
  /// Between two kernels of a stream.
  Nanos kernel_gap = kMicrosecond;
  /// The host's time for each kernel.
  Nanos launch = 20 * kMicrosecond;
  Nanos loading = 100 * kMicrosecond;

  /// One layer's parameters, and so its gradients.
  std::int64_t layer_bytes = 64 << 20;
  std::int64_t activation_bytes = 16 << 20;
  /// Bytes a nanosecond, within a host and between hosts.
  double host_bandwidth = 150;
  double network_bandwidth = 40;
  Nanos latency = 5 * kMicrosecond;

  /// The steps from one `.item()` to the next.
  int sync_every = 1;
  /// The host also waits after sends and receives, and for the sizes of an all-to-all.
  bool syncs_at_exchanges = false;
  /// The kernels that may be launched and unfinished.
  int launch_queue = 1024;
  /// Otherwise gradients are reduced in one piece after the last backward pass.
  bool overlaps_gradients = true;

  Noise noise;
  Metadata metadata;
  /// Those whose files are lost.
  std::vector<Rank> missing;
  Fault fault;
  std::uint64_t seed = 0;

  int ranks() const { return replicas * stages * tensor * experts; }
  /// How many different batches are worked on at once.
  int data_ranks() const { return replicas * experts; }
};

std::string_view name_of(Layout layout);
/// The kind of finding that the fault calls for, or "none".
std::string_view kind_of(const Fault& fault);
/// In one line.
std::string describe(const Scenario& scenario);

/// Job `number` of an endless series, in which every third is healthy. The fault of any other costs
/// 2% to 60% of a step, which is made sure of by simulating it. `most_ranks` is at least 2.
Scenario draw(std::uint64_t seed, int number, int most_ranks = 1024);

}  // namespace stepwatch::sim
