#pragma once

#include <span>
#include <vector>

#include "analysis/comm/collective.h"
#include "model/step_index.h"

namespace stepwatch {

/// The collectives of a profile in time order: its communication tasks or, if it has none, the
/// ranges that stand for them on the host. Their kinds are added to `kinds`.
std::vector<Collective> list_collectives(const Profile& profile, const StepIndex& steps,
                                         std::vector<CollectiveKind>& kinds);

std::vector<DeclaredGroup> list_groups(const Profile& profile);

/// For one that came from another process.
bool is_sound_collective(const Collective& collective, std::span<const CollectiveKind> kinds);

/// A time of a profile, by its host's clock.
inline Nanos by_host_clock(Nanos time, const Origin& origin) {
  return clamp_time(saturating_add(time, origin.time_base));
}

/// Makes them fit to outlive their profile. Their times are then by the host's clock, so that those
/// of several captures can be put together.
Collectives keep_collectives(std::vector<Collective> collectives, const Origin& origin);

}  // namespace stepwatch
