#pragma once

#include <memory>

#include "analysis/memory/memory_report.h"
#include "model/sink.h"

namespace stepwatch {

/// Follows a rank's heaps and regions through its profile. It has no pools if there were none.
std::unique_ptr<EventSink> follow_memory(const Profile& profile, ResultSink<RankMemory> on_memory);

}  // namespace stepwatch
