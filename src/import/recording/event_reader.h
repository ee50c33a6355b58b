#pragma once

#include <span>

#include "import/importer.h"
#include "import/recording/recording_index.h"

/// The second pass over the recordings of a rank.
namespace stepwatch::recording {

/// Pushes ranges, marks and launches, thread by thread. Pairs of marks are ranges already.
void read_annotations(const RecordingIndex& index, LabelInterner& labels,
                      const ReadRequest& request, EventSink& sink, Warnings& warnings);

/// Pushes the memory events of all the processes, in time order.
void read_memory(std::span<const RecordingIndex> indices, LabelInterner& labels, EventSink& sink);

}  // namespace stepwatch::recording
