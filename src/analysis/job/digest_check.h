#pragma once

#include "analysis/job/digest.h"

/// Whether what came from another process keeps the rules that the analyses rely on.
namespace stepwatch {

bool is_sound(const NameTotals& totals);
bool is_sound(const Digest& digest);

}  // namespace stepwatch
