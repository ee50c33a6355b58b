#pragma once

#include <functional>
#include <span>
#include <vector>

#include "analysis/graph/step_graph.h"

namespace stepwatch {

/// Changes the factors of a graph's labels.
using Mend = std::function<void(const StepGraph&, std::span<double> factors)>;
/// Mends that are made together, in this order.
using WhatIf = std::vector<const Mend*>;

/// How long each round takes, which is until its last rank is through. NaN for one that was not
/// asked for, or that no graph can be made of.
struct Replayed {
  std::vector<double> real;
  /// One series for each what-if.
  std::vector<std::vector<double>> lengths;
};

/// Only one round's graph exists at a time. Each rank begins a round where its replay of the one
/// before has ended. `rounds` are in order.
Replayed replay(const Timeline& timeline, std::span<const std::size_t> rounds,
                std::span<const WhatIf> what_ifs);

/// The time of each node in a replay of one round by itself, unchanged. The first rank starts at 0.
std::vector<double> replay_alone(const Timeline& timeline, const StepGraph& graph);

}  // namespace stepwatch
