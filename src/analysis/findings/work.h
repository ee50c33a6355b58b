#pragma once

#include <optional>
#include <vector>

#include "analysis/findings/verdict.h"
#include "analysis/job/job.h"

namespace stepwatch {

/// For each rank, its work in each of its steps, judged or not.
std::vector<std::vector<std::optional<Nanos>>> measure_work(const Job& job, const Verdict& verdict);

}  // namespace stepwatch
