#include "sim/draw_fault.h"

#include <algorithm>
#include <set>

#include "sim/draw_job.h"
#include "sim/layer.h"
#include "sim/topology.h"

namespace stepwatch::sim {
namespace {

/// A long first step is warm-up to whoever reads the capture.
constexpr int kFirstStruck = 2;

class FaultDrawer {
 public:
  FaultDrawer(Dice& dice, Scenario& job)
      : dice_(&dice), job_(&job), fault_(&job.fault), step_(rough_step(job)) {
    // Small faults are the more common.
    const double place = dice.between(0, 1);
    excess_ = 0.03 + 1.3 * place * place * place;
  }

  bool draw(FaultType type) {
    fault_->type = type;
    switch (type) {
      case FaultType::kNone: return true;
      case FaultType::kSlowDevice: return slow_device();
      case FaultType::kSlowHost: return slow_host();
      case FaultType::kSlowLoader: return slow_loader();
      case FaultType::kSlowStage: return slow_stage();
      case FaultType::kSlowLink: return slow_link();
      case FaultType::kSequenceLengths: return sequence_lengths();
      case FaultType::kHotExpert: return hot_expert();
      case FaultType::kStall: return stall();
      case FaultType::kCheckpoint: return periodic("checkpoint");
      // In other layouts, rank 0 cannot run the model by itself.
      case FaultType::kEvaluation: return job_->layout == Layout::kDdp && periodic("evaluate");
      case FaultType::kSlowdown: return slowdown();
    }
    return false;
  }

 private:
  Rank any_rank() { return dice_->whole(0, job_->ranks() - 1); }

  /// What the host can lose unseen, if it runs ahead.
  Nanos slack() const { return job_->sync_every > 1 && !job_->syncs_at_exchanges ? step_ : 0; }

  /// The delay that gives the excess if it comes only in the fault's steps.
  Nanos delay_in_steps() const {
    return scaled(step_, excess_ * job_->steps / static_cast<double>(fault_->steps.size()));
  }

  /// With gaps of more than one length, so that they are not periodic.
  void draw_irregular_steps(int count) {
    for (std::set<int> gaps; gaps.size() < 2;) {
      std::set<int> steps;
      while (std::ssize(steps) < count) steps.insert(dice_->whole(kFirstStruck, job_->steps));
      fault_->steps.assign(steps.begin(), steps.end());
      gaps.clear();
      for (int i = 1; i < count; ++i) gaps.insert(fault_->steps[i] - fault_->steps[i - 1]);
    }
  }

  bool choose_slow_ranks() {
    std::set<Rank> ranks = {any_rank()};
    const double variant = dice_->between(0, 1);
    if (variant < 0.15) {
      draw_irregular_steps(dice_->whole(3, job_->steps / 2));
      excess_ *= 2;
    } else if (variant < 0.3) {
      fault_->first_step = dice_->whole(4, job_->steps - 3);
    } else if (variant < 0.42) {
      while (ranks.size() < 2) ranks.insert(any_rank());
    } else if (variant < 0.7) {
      // Most jobs have only one host, and so cannot have this.
      const Rank host = host_of(*ranks.begin());
      for (Rank rank = 0; rank < job_->ranks(); ++rank) {
        if (host_of(rank) == host) ranks.insert(rank);
      }
    }
    fault_->ranks.assign(ranks.begin(), ranks.end());
    return has_healthy_peers(*job_);
  }

  bool slow_device() {
    struct Share {
      std::string_view range;
      double of_step = 1;
    };
    Share share;
    if (dice_->chance(0.4)) {
      share = dice_->one_of<Share>(
          {{"attention", 0.14}, {"mlp", 0.18}, {"forward", 0.32}, {"backward", 0.64}});
    }
    if (!choose_slow_ranks()) return false;
    fault_->range = share.range;
    fault_->factor = 1 + excess_ / share.of_step;
    return true;
  }

  bool slow_host() {
    if (!choose_slow_ranks()) return false;
    // The host shows only once it is slower than the device.
    const double keeping_up = 1.3 * static_cast<double>(job_->forward) /
                              static_cast<double>(job_->launch * kKernelsPerLayer);
    fault_->factor = std::max(keeping_up, 1.2) * (1 + excess_);
    return true;
  }

  bool slow_loader() {
    if (!choose_slow_ranks()) return false;
    fault_->delay = scaled(step_, excess_) + scaled(slack(), dice_->between(0.3, 1));
    return true;
  }

  bool slow_stage() {
    fault_->stage = dice_->whole(0, job_->stages - 1);
    // A small excess needs many layers to be made of.
    if (job_->ranks() <= 16 && job_->chunks == 1 && excess_ < 0.1) job_->layers = 6;
    fault_->extra_layers = 1 + static_cast<int>(excess_ * job_->layers);
    return job_->stages > 1;
  }

  std::vector<std::vector<Rank>> links_on(Axis axis) const {
    const Topology topology(*job_);
    std::vector<std::vector<Rank>> links;
    for (const Group& group : topology.groups()) {
      if (group.axis != axis) continue;
      if (axis != Axis::kPipeline) {
        links.push_back(group.members);
        continue;
      }
      for (std::size_t i = 1; i < group.members.size(); ++i)
        links.push_back({group.members[i - 1], group.members[i]});
    }
    return links;
  }

  bool slow_link() {
    fault_->axis = dice_->one_of({Axis::kData, Axis::kTensor, Axis::kPipeline, Axis::kExpert});
    const std::vector<std::vector<Rank>> links = links_on(fault_->axis);
    if (links.empty()) return false;
    fault_->ranks = links[dice_->whole(0, static_cast<int>(links.size()) - 1)];
    fault_->factor = dice_->between(2.5, 10);
    const auto is_alike = [&](const std::vector<Rank>& link) {
      return share_host(link) == share_host(fault_->ranks);
    };
    return std::ranges::count_if(links, is_alike) > 1;
  }

  bool sequence_lengths() {
    fault_->factor = 1 + 6 * excess_;
    return job_->data_ranks() > 1;
  }

  bool hot_expert() {
    fault_->ranks = {any_rank()};
    fault_->factor = 1 + 2 * excess_;
    // Only the sizes tell it from a slow device.
    job_->metadata.has_bytes = true;
    return fault_->factor < 0.9 * job_->experts;
  }

  bool stall() {
    draw_irregular_steps(dice_->whole(3, job_->steps / 2));
    while (fault_->ranks.size() < fault_->steps.size()) {
      const Rank rank = any_rank();
      if (fault_->ranks.empty() || rank != fault_->ranks.back()) fault_->ranks.push_back(rank);
    }
    fault_->delay = delay_in_steps() + step_ / 4 + slack();
    if (dice_->chance(0.6)) fault_->range = "gc";
    return true;
  }

  bool periodic(std::string_view range) {
    const int period = dice_->whole(3, std::min(8, (job_->steps - 1) / 2));
    // Never in the last step, since the others may only wait in the next.
    for (int step = dice_->whole(kFirstStruck, period); step < job_->steps; step += period)
      fault_->steps.push_back(step);
    if (job_->steps - fault_->steps.back() == period) --job_->steps;
    fault_->ranks = {0};
    fault_->delay = delay_in_steps();
    if (dice_->chance(0.6)) fault_->range = range;
    fault_->has_barrier = dice_->chance(0.5);
    return job_->steps >= 8;
  }

  bool slowdown() {
    if (job_->steps < 10) return false;
    fault_->first_step = dice_->whole(6, job_->steps - 4);
    if (dice_->chance(0.7)) {
      fault_->factor = 1 + excess_;
    } else {
      fault_->delay = scaled(step_, excess_) + slack();
    }
    return true;
  }

  Dice* dice_;
  Scenario* job_;
  Fault* fault_;
  Nanos step_;
  /// The share by which steps should get longer.
  double excess_ = 0;
};

}  // namespace

bool draw_fault(Dice& dice, FaultType type, Scenario& job) {
  return FaultDrawer(dice, job).draw(type);
}

bool has_healthy_peers(const Scenario& job) {
  const Topology topology(job);
  const auto is_healthy = [&](Rank rank) {
    return std::ranges::count(job.fault.ranks, rank) + std::ranges::count(job.missing, rank) == 0;
  };
  return std::ranges::all_of(job.fault.ranks, [&](Rank rank) {
    return std::ranges::any_of(topology.ranks_of_stage(topology.stage_of(rank)), is_healthy);
  });
}

}  // namespace stepwatch::sim
