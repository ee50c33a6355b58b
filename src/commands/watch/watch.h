#pragma once

#include "engine/outcome.h"
#include "engine/request.h"

/// `stepwatch watch`. It has no result, and so is not run by the engine. analysis/watch/monitor.h
/// says how it judges, and followed_job.h when it reads.
namespace stepwatch::commands {

engine::Usage watch_usage();
/// Returns when the job has ended.
engine::ExitStatus watch(const engine::Request& request);

}  // namespace stepwatch::commands
