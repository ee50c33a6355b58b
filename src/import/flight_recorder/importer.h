#pragma once

#include "import/importer.h"

/// Reads the dumps of PyTorch's Flight Recorder, as pickles or JSON. A dump lists one rank's latest
/// collectives and which of them have finished, so it serves `status` alone.
namespace stepwatch::flight_recorder {

const Importer& importer();

inline bool is_dump(const Source& source) { return source.importer == importer().traits().name; }

}  // namespace stepwatch::flight_recorder
