#pragma once

#include "import/importer.h"

/// Reads the SQLite export of Nsight Systems: kernels, copies, their launches, and NVTX.
///
/// A file holds all the processes that were traced on a host, and each that used a device is a
/// rank. Their rows are interleaved and their correlation ids collide, so each table is scanned
/// once, and a row goes to the profile of its process.
namespace stepwatch::nsight {

const Importer& importer();

}  // namespace stepwatch::nsight
