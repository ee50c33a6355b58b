#pragma once

#include <span>

#include "import/file_reading.h"

/// Files do not always agree on what a rank or a step is called, and some repeat others. That shows
/// only once all have been read. By then their figures have been added up, so the plans here go
/// into each source's Placement, and the sources are read again. Each plan returns whether it has
/// any.
namespace stepwatch {

/// Replicas that ran at one time, and each count their ranks from 0, get ranks one after another.
/// Only a label tells them from separate runs. `outcomes` has one for each source.
bool plan_replicas(std::span<Source> sources, std::span<const FileOutcome> outcomes,
                   Warnings& notes);

/// What is in a merged file or an archive gives way to a file by itself that it conflicts with. And
/// where a process was captured again with its steps counted from the start, the later captures'
/// numbers are raised, by the same amount on every rank.
bool plan_captures(std::span<Source> sources, std::span<const FileOutcome> outcomes,
                   Warnings& notes);

std::optional<std::int64_t> replica_of(const Origin& origin, const Source& source);
/// What is added to the ranks of a profile's replica.
Rank first_rank_of(const Origin& origin, const Source& source);

/// Gives the profile its steps' new numbers, and keeps its replica's collectives from the others'.
void place(Profile& profile, const Source& source);

}  // namespace stepwatch
