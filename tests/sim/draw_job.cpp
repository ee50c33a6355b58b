#include "sim/draw_job.h"

#include <algorithm>

#include "sim/layer.h"
#include "sim/topology.h"

namespace stepwatch::sim {
namespace {

bool is_pipeline(Layout layout) {
  return layout == Layout::kGPipe || layout == Layout::kOneFOneB || layout == Layout::kInterleaved;
}

void draw_shape(Dice& dice, Scenario& job, int ranks) {
  if (job.layout == Layout::kTensor) job.tensor = dice.one_of({2, 4, 8});
  if (job.layout == Layout::kExpert) job.experts = dice.one_of({2, 4, 4, 8, 8});
  if (is_pipeline(job.layout)) {
    // Megatron-LM refuses to interleave two stages with batched sends.
    const int fewest = job.layout == Layout::kInterleaved ? 4 : 2;
    job.stages = ranks > 32 ? dice.one_of({fewest, 4}) : dice.one_of({fewest, fewest, 3, 4, 4, 8});
    if (dice.chance(0.35)) job.tensor = dice.one_of({2, 2, 4, 8});
  }
  job.replicas = ranks / (job.stages * job.tensor * job.experts);
}

/// The larger the job, the less each rank does, so that all are quick to simulate.
void draw_amounts(Dice& dice, Scenario& job) {
  const bool is_large = job.ranks() > 32;
  job.steps = dice.whole(8, is_large ? 12 : 24);
  job.layers = dice.whole(2, is_large ? 3 : 8);
  if (!is_pipeline(job.layout)) {
    job.microbatches = is_large ? 1 : dice.one_of({1, 1, 1, 2, 4});
    return;
  }
  const bool is_deep = job.stages > 4;
  job.layers = is_large ? 1 : dice.whole(1, is_deep ? 2 : 4);
  job.microbatches = job.stages * (is_large ? 1 : dice.whole(1, is_deep ? 2 : 3));
  if (job.layout == Layout::kInterleaved) {
    job.chunks = is_large ? 2 : dice.one_of({2, 2, 3});
    job.layers = (job.layers + 1) / 2;
  }
}

void draw_times(Dice& dice, Scenario& job) {
  const bool is_host_bound = dice.chance(0.2);
  job.forward = scaled(kMillisecond, is_host_bound ? dice.between(0.4, 1) : dice.between(1, 8));
  job.launch = is_host_bound ? scaled(job.forward / kKernelsPerLayer, dice.between(1, 1.5))
                             : scaled(kMicrosecond, dice.between(10, 45));
  job.optimizer = scaled(job.forward * job.layers * job.chunks, dice.between(0.1, 0.4));
  job.small_kernel = scaled(job.forward, dice.between(0.003, 0.01));
  job.loading = scaled(rough_step(job), dice.between(0.001, 0.005));
  job.sync_every = dice.one_of({1, 1, 1, 1, 2, 4, 5, 10});
  if (job.layout == Layout::kExpert || job.stages > 1) job.syncs_at_exchanges = dice.chance(0.4);
  job.overlaps_gradients = job.layout == Layout::kDdp || dice.chance(0.6);
}

/// Sizes follow from the time that they should take, since people fit their jobs to their links.
void draw_sizes(Dice& dice, Scenario& job) {
  job.host_bandwidth = dice.between(100, 350);
  job.network_bandwidth = dice.between(20, 90);
  job.latency = scaled(kMicrosecond, dice.between(3, 8));
  const auto bytes_for = [&](int span, double share_of_forward) {
    constexpr std::int64_t kUnit = 1 << 16;
    const double bandwidth = span > kRanksPerHost ? job.network_bandwidth : job.host_bandwidth;
    return (scaled(job.forward, share_of_forward * bandwidth) / kUnit + 1) * kUnit;
  };
  job.layer_bytes = bytes_for(job.ranks() / job.stages, dice.between(0.15, 0.9));
  const int width = job.tensor * job.experts;
  job.activation_bytes = bytes_for(width > 1 ? width : job.ranks(), dice.between(0.02, 0.12));
}

void draw_noise(Dice& dice, Scenario& job) {
  job.noise = {.jitter = dice.between(0.003, 0.015),
               .device_spread = dice.between(0.001, 0.0045),
               .loading_tail = dice.between(0.15, 0.4),
               .pause = scaled(rough_step(job), dice.between(0.01, 0.05)),
               .scatter = scaled(kMicrosecond, dice.between(1, 5)),
               .skew = dice.one_of<Nanos>({1, 50, 2000}) * kMillisecond,
               .drift = 20e-6};
}

Metadata draw_metadata(Dice& dice) {
  Metadata metadata{.has_groups = dice.chance(0.85),
                    .has_peers = dice.chance(0.8),
                    .has_hosts = dice.chance(0.85),
                    .has_descriptions = dice.chance(0.3)};
  metadata.has_bytes = metadata.has_groups || dice.chance(0.5);
  return metadata;
}

}  // namespace

Nanos rough_step(const Scenario& job) {
  const int passes = job.microbatches * job.chunks + job.stages - 1;
  return 3 * job.forward * job.layers * passes + job.optimizer;
}

std::optional<Scenario> draw_job(Dice& dice, Layout layout, int ranks) {
  Scenario job{.layout = layout};
  draw_shape(dice, job, ranks);
  if (job.ranks() != ranks) return std::nullopt;
  draw_amounts(dice, job);
  draw_times(dice, job);
  draw_sizes(dice, job);
  draw_noise(dice, job);
  job.metadata = draw_metadata(dice);
  job.seed = dice.whole(0, 1 << 30);
  return job;
}

}  // namespace stepwatch::sim
