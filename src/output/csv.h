#pragma once

#include <cstdint>

#include "base/file.h"
#include "table/table.h"

namespace stepwatch {

enum class CsvText : std::uint8_t {
  /// Nothing that a spreadsheet would run or a terminal obey.
  kDefused,
  /// As it is, for scripts that join on names.
  kVerbatim,
};

/// Null is an empty cell.
void write_csv(const Table& table, CsvText text, TextSink& sink);

}  // namespace stepwatch
