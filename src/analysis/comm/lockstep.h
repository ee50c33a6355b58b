#pragma once

#include <span>

#include "analysis/comm/peer_inference.h"
#include "model/step_index.h"

/// Ranks also send to each other outside a pipeline, as around a ring of attention. A stage gets
/// its first message before it has done the work that its sender has. The ranks of a ring have come
/// equally far.
namespace stepwatch {

void count_kernels_before_messages(const Profile& profile, const StepIndex& steps,
                                   std::span<const CollectiveKind> kinds,
                                   std::span<Collective> collectives);

/// Whether the two ends of a message have come equally far, and both send and receive there.
bool is_turn_of_ring(const Communication& communication, Member sender, Member receiver);

bool is_in_ring(const Communication& communication, const Matching& matching, std::uint32_t rank);

/// Whether all of them are batches without a peer or a direction, which all ranks begin at the same
/// points of a step. Such a batch has two partners, and so cannot be paired.
bool go_around_a_ring(const Communication& communication, std::span<const Message> messages);

}  // namespace stepwatch
