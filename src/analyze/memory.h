#pragma once

#include <functional>
#include <span>

#include "profile/profile.h"
#include "table/memory.h"

namespace stepwatch {

/// Follows a rank's heaps and regions through its profile. It has no pools if there were none.
RankMemory follow_memory(Profile profile);

using MemorySink = std::function<void(std::span<const MemoryEvent>)>;

/// Turns the memory events of `profile` into usages: one for each change of a pool's level. Those
/// that the profile holds are done at once; give those of its bulk to the function returned.
MemorySink watch_memory(const Profile& profile, std::function<void(const MemoryEvent&)> on_level);

}  // namespace stepwatch
