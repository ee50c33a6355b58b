#pragma once

#include <vector>

#include "analysis/findings/scene.h"

namespace stepwatch {

/// Compares the transfers of each group, or pair of ranks, with like ones elsewhere: those of the
/// same operation and size, between as many ranks on as many hosts. There are few leads, however
/// many links are slow.
///
/// A message whose peer was read from the times may hold a wait for some other rank. Those that
/// stand out, and are on no slow link, get a lead without a finding, so that they hide no other
/// gain.
std::vector<Lead> find_link_leads(const Scene& scene);

}  // namespace stepwatch
