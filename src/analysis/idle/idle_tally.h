#pragma once

#include <span>
#include <vector>

#include "analysis/comm/collective.h"
#include "analysis/idle/idle_parts.h"
#include "analysis/steps/step_figures.h"
#include "model/step_index.h"

/// Why a device idles.
///
/// A gap ends with some task. As long as that task had not been launched, the host was late, and
/// the gap goes to what its threads were doing: fetching input, allocating, waiting for the device,
/// or anything else. A call that waits for the device costs nothing while it waits, but the host
/// then starts without a lead. So the gap that opens during such a call goes to it too, for at most
/// as long as it had waited.
namespace stepwatch {

/// Whether its idle time counts in the mean.
inline bool has_usual_idle(const StepFigures& step) {
  return step.times.idle && !step.captures_graph;
}

/// `events` is the batch that has the profile's launches. The collectives are in order. The cells
/// refer to `places`, which this fills.
Idleness explain_idle(const Profile& profile, const Batch& events, const StepIndex& steps,
                      std::span<const StepFigures> figures, std::span<const Collective> collectives,
                      std::vector<IdlePlace>& places);

}  // namespace stepwatch
