#pragma once

#include <cstdint>
#include <variant>
#include <vector>

#include "sim/scenario.h"

namespace stepwatch::sim {

enum class Direction : std::uint8_t { kForward, kBackward };

/// One microbatch going through one chunk.
struct Pass {
  Direction direction = Direction::kForward;
  int microbatch = 0;
  int chunk = 0;
};

/// Sends and receives that are launched together. Activations go forward, and gradients backward.
struct Exchange {
  bool send_forward = false;
  bool receive_forward = false;
  bool send_backward = false;
  bool receive_backward = false;
};

using Action = std::variant<Pass, Exchange>;

/// What a stage does in a step, in the order of Megatron-LM's schedules. With one stage, that is
/// the accumulation of gradients.
std::vector<Action> schedule_of(const Scenario& job, int stage);

}  // namespace stepwatch::sim
