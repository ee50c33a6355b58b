#pragma once

#include "analysis/findings/recurrence.h"

namespace stepwatch {

/// No stretch can tell whether a slowdown of the whole job lasts, or see one that comes slowly.
/// This takes their slowdowns out of the history, and puts in what the pace of all steps shows: a
/// slowdown, and slow spells that have passed.
void replace_trends(History& history);

}  // namespace stepwatch
