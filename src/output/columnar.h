#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "table/table.h"

namespace stepwatch {

/// The cells of one column in Arrow's layout. Of the buffers, it uses those that its type needs.
struct ColumnBuffers {
  Column column;
  std::int64_t null_count = 0;
  /// A bit for each row, the lowest first, which is set unless the cell is null.
  std::vector<std::uint8_t> validity;
  /// Booleans, in the same way.
  std::vector<std::uint8_t> bits;
  /// Integers, or the ids of all the lists.
  std::vector<std::int64_t> integers;
  /// NaN where the cell is null.
  std::vector<double> reals;
  /// All the texts, as valid UTF-8.
  std::string text;
  /// Where each row's text or list begins, and then where the last one ends.
  std::vector<std::int64_t> offsets = {0};

  Cell at(std::size_t row) const;
};

/// A copy of a table, column by column, that needs nothing else to stay alive.
struct ColumnarTable {
  std::int64_t row_count = 0;
  std::vector<ColumnBuffers> columns;
};

ColumnarTable to_columnar(const Table& table);

}  // namespace stepwatch
