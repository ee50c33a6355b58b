#pragma once

#include "base/file.h"
#include "table/table.h"

namespace stepwatch {

/// Null is an empty cell. No text is left that a spreadsheet would run or a terminal obey.
void write_csv(const Table& table, TextSink& sink);

}  // namespace stepwatch
