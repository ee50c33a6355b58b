#include <algorithm>
#include <array>

#include "sim/draw_fault.h"
#include "sim/draw_job.h"
#include "sim/simulate.h"

namespace stepwatch::sim {
namespace {

FaultType type_of_job(int number) {
  using enum FaultType;
  constexpr std::array kTurns = {
      kSlowDevice, kSlowStage,  kSlowLink,  kSequenceLengths, kStall,     kCheckpoint, kSlowLoader,
      kSlowdown,   kSlowDevice, kHotExpert, kSlowStage,       kSlowLink,  kSlowHost,   kStall,
      kEvaluation, kSlowDevice, kSlowdown,  kCheckpoint,      kSlowLoader};
  return number % 3 == 0 ? kNone : kTurns.at((number - number / 3 - 1) % kTurns.size());
}

/// `size` is in (0, 1).
int draw_ranks(Dice& dice, double size) {
  if (size > 0.97) return dice.one_of({256, 256, 512, 1024});
  if (size > 0.9) return dice.one_of({48, 64, 64, 128});
  if (size > 0.65) return dice.one_of({16, 16, 24, 32});
  return dice.one_of({2, 3, 4, 4, 6, 8, 8, 8, 12});
}

Layout draw_layout(Dice& dice) {
  using enum Layout;
  return dice.one_of({kDdp, kFsdp, kTensor, kGPipe, kOneFOneB, kInterleaved, kExpert});
}

bool has_usual_loss(const Truth& truth) {
  return truth.gain >= scaled(truth.step, 0.02) && truth.gain <= scaled(truth.step, 0.6);
}

void lose_files(Dice& dice, Scenario& job) {
  const Topology topology(job);
  const Fault& fault = job.fault;
  const int tries = dice.whole(1, job.ranks() / 4);
  for (int i = 0; i < tries; ++i) {
    const Rank rank = dice.whole(0, job.ranks() - 1);
    const bool is_faulty =
        std::ranges::count(fault.ranks, rank) > 0 ||
        (fault.type == FaultType::kSlowStage && topology.stage_of(rank) == fault.stage);
    if (is_faulty || std::ranges::count(job.missing, rank) > 0) continue;
    job.missing.push_back(rank);
    if (kind_of(fault) == "slow_rank" && !has_healthy_peers(job)) job.missing.pop_back();
  }
  std::ranges::sort(job.missing);
}

}  // namespace

Scenario draw(std::uint64_t seed, int number, int most_ranks) {
  // A layout keeps its turn for a while, or those that fit any size would crowd out the others.
  constexpr int kTriesOfLayout = 25;
  constexpr int kTriesOfFault = 2000;
  Dice dice(Random(seed).at(number));
  const double size = dice.between(0, 1);
  FaultType type = type_of_job(number);
  Layout layout = draw_layout(dice);
  for (int tries = 1;; ++tries) {
    if (tries % kTriesOfLayout == 0) layout = draw_layout(dice);
    // `most_ranks` may leave no room for the fault.
    if (tries == kTriesOfFault && type != FaultType::kNone) type = FaultType::kSlowDevice;
    const int ranks = std::min(draw_ranks(dice, size), std::max(most_ranks, 2));
    std::optional<Scenario> job = draw_job(dice, layout, ranks);
    if (!job || !draw_fault(dice, type, *job)) continue;
    if (type != FaultType::kNone && !has_usual_loss(truth_of(*job))) continue;
    if (ranks >= 4 && dice.chance(0.04)) lose_files(dice, *job);
    return *job;
  }
}

}  // namespace stepwatch::sim
