#pragma once

#include <functional>

#include "base/file.h"

namespace stepwatch {

/// Compresses what `write` writes into `sink`, as it comes.
void write_gzip(TextSink& sink, const std::function<void(TextSink&)>& write);

}  // namespace stepwatch
