#pragma once

namespace stepwatch::recorder::inject::nccl {

/// In a later copy of the library, has the plugin's functions be those of the first.
void yield_to_first_copy() noexcept;

}  // namespace stepwatch::recorder::inject::nccl
