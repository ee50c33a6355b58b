#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>

#include "base/inlining.h"

/// Rows of 64-bit columns as one string of bytes. Each column is kept as its distance from a base,
/// in as many bits as the block's largest distance needs. A constant column therefore takes none.
///
/// The string begins with a frame for each column, and the length of a row. The rows follow.
namespace stepwatch::packed {

using Word = std::uint64_t;

/// Where a column lies in a row, and what is added to it.
struct [[gnu::packed]] Frame {
  Word base = 0;
  std::uint16_t first_bit = 0;
  std::uint8_t width = 0;
};

constexpr std::array<Word, 65> kMasks = [] {
  std::array<Word, 65> masks{};
  for (std::size_t width = 1; width < masks.size(); ++width)
    masks.at(width) = masks.at(width - 1) << 1 | 1;
  return masks;
}();

template <class T>
STEPWATCH_INLINE inline T load(const char* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

constexpr std::size_t header_size(std::size_t columns) {
  return columns * sizeof(Frame) + sizeof(std::uint16_t);
}

/// Where a row begins in its block.
STEPWATCH_INLINE inline std::size_t offset_of(const char* block, std::size_t columns,
                                              std::size_t row) {
  return header_size(columns) + row * load<std::uint16_t>(block + columns * sizeof(Frame));
}

STEPWATCH_INLINE inline Word read_column(const char* block, const char* row, std::size_t column) {
  const char* frame = block + column * sizeof(Frame);
  const auto first_bit = load<std::uint16_t>(frame + offsetof(Frame, first_bit));
  const Word mask = kMasks[load<std::uint8_t>(frame + offsetof(Frame, width))];
  return load<Word>(frame) + (load<Word>(row + first_bit / 8) >> first_bit % 8 & mask);
}

/// `values` has one row after another, and at least one.
std::string make_block(std::span<const Word> values, std::size_t columns);

/// Replaces one of the block's `rows`, and widens the columns that are too narrow for it.
void replace_row(std::string& block, std::size_t rows, std::size_t row,
                 std::span<const Word> values);

}  // namespace stepwatch::packed
