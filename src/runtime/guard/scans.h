// Passes over all of a rank's state, which run in every step.
#pragma once

#include <cstddef>
#include <span>

namespace stepwatch::guard {

/// Whether none is NaN or infinite.
bool are_finite(std::span<const float> values);

/// Copies past the caches where the processor can: the copy is not read soon, and would push out
/// the weights that the next pass needs. Other threads see it after `finish_streaming`.
void stream_copy(std::span<const std::byte> from, std::byte* to);
void finish_streaming();

}  // namespace stepwatch::guard
