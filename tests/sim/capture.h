#pragma once

#include "sim/conditions.h"
#include "sim/program.h"

namespace stepwatch::sim {

/// What a profiler records of a program that has run: the steps from 1 on, by its host's clock.
RankTrace capture(const Conditions& conditions, Rank rank, const Program& program);

}  // namespace stepwatch::sim
