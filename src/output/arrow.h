#pragma once

#include <memory>

#include "output/arrow_abi.h"
#include "output/columnar.h"

namespace stepwatch {

/// The table as a stream of one record batch, which shares its buffers. Each field has its `unit`
/// and its `doc` as metadata. Whoever holds the stream must call its `release`.
ArrowArrayStream export_stream(std::shared_ptr<const ColumnarTable> table);

}  // namespace stepwatch
