#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "import/recording/survey.h"

/// The second pass over the recordings of a rank.
namespace stepwatch::recording {

/// Hands on ranges and marks, thread by thread. `on_progress` is told of the bytes read.
void read_annotations(const Survey& survey, Vocabulary& vocabulary, const BatchSink& sink,
                      const std::function<void(std::uintmax_t)>& on_progress, Warnings& warnings);

/// Hands on the memory events of all the processes, in time order.
void read_memory(std::span<const Survey> surveys, Vocabulary& vocabulary, const BatchSink& sink);

}  // namespace stepwatch::recording
