#include "output/columnar.h"

#include <cassert>
#include <limits>

#include "base/interruption.h"
#include "base/text.h"

namespace stepwatch {
namespace {

void push_bit(std::vector<std::uint8_t>& bits, std::size_t place, bool is_set) {
  if (place % 8 == 0) bits.push_back(0);
  if (is_set) bits.back() |= static_cast<std::uint8_t>(1U << place % 8);
}

bool bit_at(const std::vector<std::uint8_t>& bits, std::size_t place) {
  return (bits[place / 8] >> place % 8 & 1U) != 0;
}

template <class T>
T value_or(const Cell& cell, T if_null) {
  const T* value = std::get_if<T>(&cell);
  return value != nullptr ? *value : if_null;
}

void push_cell(ColumnBuffers& to, std::size_t row, const Cell& cell) {
  const bool is_null = std::holds_alternative<Null>(cell);
  push_bit(to.validity, row, !is_null);
  to.null_count += is_null ? 1 : 0;
  switch (to.column.type) {
    case ColumnType::kInteger: return to.integers.push_back(value_or<std::int64_t>(cell, 0));
    case ColumnType::kBoolean: return push_bit(to.bits, row, value_or<std::int64_t>(cell, 0) != 0);
    case ColumnType::kReal:
      return to.reals.push_back(value_or(cell, std::numeric_limits<double>::quiet_NaN()));
    case ColumnType::kText:
      to.text += to_valid_utf8(value_or(cell, std::string_view()));
      return to.offsets.push_back(std::ssize(to.text));
    case ColumnType::kIdList:
      for (const std::int64_t id : value_or(cell, IdList())) to.integers.push_back(id);
      return to.offsets.push_back(std::ssize(to.integers));
  }
}

}  // namespace

Cell ColumnBuffers::at(std::size_t row) const {
  if (!bit_at(validity, row)) return {};
  switch (column.type) {
    case ColumnType::kInteger: return integers[row];
    case ColumnType::kBoolean: return std::int64_t{bit_at(bits, row) ? 1 : 0};
    case ColumnType::kReal: return reals[row];
    case ColumnType::kText:
      return std::string_view(text).substr(offsets[row], offsets[row + 1] - offsets[row]);
    case ColumnType::kIdList: break;
  }
  return IdList(integers).subspan(offsets[row], offsets[row + 1] - offsets[row]);
}

ColumnarTable to_columnar(const Table& table) {
  ColumnarTable copy;
  for (const Column& column : table.columns) copy.columns.push_back({.column = column});
  table.for_each_row([&](std::span<const Cell> cells) {
    assert(fits(table.columns, cells));
    check_interruption();
    for (std::size_t i = 0; i < cells.size(); ++i)
      push_cell(copy.columns[i], copy.row_count, cells[i]);
    ++copy.row_count;
  });
  return copy;
}

}  // namespace stepwatch
