#pragma once

#include <cstdint>
#include <functional>

#include "runtime/torch/record_function.h"

/// Records PyTorch's record_function ranges and operators, from callbacks that never run Python.
namespace stepwatch::torch::observers {

/// Tries a callback on one operator, and if that works, records ranges from then on.
/// `call_view_as` calls `view_as` on the sample, and returns false if that failed.
bool install(const Runtime::Sample& sample, const std::function<bool()>& call_view_as);
/// After `install`. Records operators while the level is l0 or l1, and returns the subscription.
std::uint64_t subscribe_to_level();
bool knows_shapes();

/// Whether this thread is inside the dispatcher's kernel that records collectives.
void set_in_kernel(bool is_inside);

}  // namespace stepwatch::torch::observers
