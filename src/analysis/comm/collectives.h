#pragma once

#include <vector>

#include "analysis/comm/collective.h"
#include "model/profile.h"
#include "model/step_index.h"

namespace stepwatch {

/// The collectives of a profile, in start order: its communication tasks if it has any, else the
/// libraries' ranges on the host. Their kinds are added to `kinds`.
std::vector<Collective> list_collectives(const Profile& profile, const StepIndex& steps,
                                         std::vector<CollectiveKind>& kinds);

}  // namespace stepwatch
