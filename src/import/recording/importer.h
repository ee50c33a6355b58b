#pragma once

#include "import/importer.h"

/// Reads stepwatch's own recordings, which a live process may be writing or overwriting.
///
/// A folder holds a file for each process of any number of runs. Their headers alone tell which
/// belong to one attempt of one job (attempts.h, runs.h), and a rank's files become one source.
///
/// A recording is too large to hold, so it is decoded twice. The first pass (recording_index.h)
/// finds what is sparse: steps, collectives, device times, and how the ranges end that their own
/// thread does not end. The second (event_reader.h) streams the rest a thread at a time, with
/// nesting already known, so that threads never have to be merged.
namespace stepwatch::recording {

const Importer& importer();

inline bool is_recording(const Source& source) {
  return source.importer == importer().traits().name;
}

}  // namespace stepwatch::recording
