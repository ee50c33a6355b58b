#pragma once

#include "import/recording/recorded_process.h"

namespace stepwatch::recording {

/// Whether they cannot be of one job. Counts of restarts are left aside, since the nodes of a job
/// each keep their own.
bool contradict(const Rendezvous& a, const Rendezvous& b);

/// Whether they name the same meeting, and do not merely say nothing else.
bool confirm(const Rendezvous& a, const Rendezvous& b);

/// Whether both are known, and differ.
constexpr bool differ(std::uint64_t a, std::uint64_t b) { return a != 0 && b != 0 && a != b; }

/// Fills in what `known` lacks, and takes an address that other hosts can use over a local one.
void complete(Rendezvous& known, const Rendezvous& other);

}  // namespace stepwatch::recording
