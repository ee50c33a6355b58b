#pragma once

#include <optional>
#include <vector>

#include "model/profile.h"

/// Gives any profile what msprof-analyze expects of one from Ascend's profiler.
namespace stepwatch::msprof {

/// For each range, from the first start to the last end of the tasks that it launched.
std::vector<std::optional<Interval>> find_device_spans(const Profile& profile);

/// Makes each collective a device task, with a name that only its other members share.
void number_collectives(Profile& profile);

}  // namespace stepwatch::msprof
