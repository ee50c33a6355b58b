#include "base/packed_block.h"

#include <algorithm>
#include <bit>
#include <vector>

namespace stepwatch::packed {
namespace {

/// A column is read with one load, from the byte in which it begins.
constexpr int kWidestUnaligned = 57;

Frame frame_of(const char* block, std::size_t column) {
  return load<Frame>(block + column * sizeof(Frame));
}

std::uint8_t width_of(Word distance) { return static_cast<std::uint8_t>(std::bit_width(distance)); }

/// Distances wrap around, so that negative numbers are nothing special.
bool holds(Frame frame, Word value) { return value - frame.base <= kMasks[frame.width]; }

/// It grows towards the value, by at least one bit. So a column is widened only a few times.
Frame widened(Frame frame, Word value) {
  const Word top = frame.base + kMasks[frame.width];
  const std::uint8_t width = width_of(std::min(value - frame.base, top - value));
  return {value - frame.base <= top - value ? frame.base : top - kMasks[width], 0, width};
}

void write_column(char* row, Frame frame, Word value) {
  char* bytes = row + frame.first_bit / 8;
  const int shift = frame.first_bit % 8;
  const Word word = (load<Word>(bytes) & ~(kMasks[frame.width] << shift)) | (value - frame.base)
                                                                                << shift;
  std::memcpy(bytes, &word, sizeof word);
}

/// A block of `rows`, each of whose columns is at its base.
std::string lay_out(std::span<Frame> frames, std::size_t rows) {
  int bits = 0;
  for (Frame& frame : frames) {
    if (frame.width > kWidestUnaligned) bits = (bits + 7) / 8 * 8;
    frame.first_bit = static_cast<std::uint16_t>(bits);
    bits += frame.width;
  }
  const auto row_size = static_cast<std::uint16_t>((bits + 7) / 8);
  // A load may reach past the last row.
  std::string block(header_size(frames.size()) + rows * row_size + sizeof(Word), '\0');
  std::memcpy(block.data(), frames.data(), frames.size_bytes());
  std::memcpy(&block[frames.size_bytes()], &row_size, sizeof row_size);
  return block;
}

/// Sets one column of a new block to what `value_at` gives for each row.
void fill_column(std::string& block, std::size_t columns, std::size_t column, std::size_t rows,
                 auto value_at) {
  const Frame frame = frame_of(block.data(), column);
  if (frame.width == 0) return;
  char* first = &block[offset_of(block.data(), columns, 0)];
  const std::size_t row_size = offset_of(block.data(), columns, 1) - header_size(columns);
  for (std::size_t row = 0; row < rows; ++row)
    write_column(first + row * row_size, frame, value_at(row));
}

std::string widen(const char* old, std::size_t rows, std::span<const Word> values) {
  const std::size_t columns = values.size();
  std::vector<Frame> frames;
  for (const Word value : values) {
    const Frame frame = frame_of(old, frames.size());
    frames.push_back(holds(frame, value) ? frame : widened(frame, value));
  }
  std::string block = lay_out(frames, rows);
  for (std::size_t column = 0; column < columns; ++column) {
    fill_column(block, columns, column, rows, [&](std::size_t row) {
      return read_column(old, old + offset_of(old, columns, row), column);
    });
  }
  return block;
}

}  // namespace

std::string make_block(std::span<const Word> values, std::size_t columns) {
  const std::size_t rows = values.size() / columns;
  std::vector<Frame> frames(columns);
  for (std::size_t column = 0; column < columns; ++column) {
    std::int64_t least = INT64_MAX;
    std::int64_t most = INT64_MIN;
    for (std::size_t at = column; at < values.size(); at += columns) {
      least = std::min(least, static_cast<std::int64_t>(values[at]));
      most = std::max(most, static_cast<std::int64_t>(values[at]));
    }
    const auto base = static_cast<Word>(least);
    frames[column] = {base, 0, width_of(static_cast<Word>(most) - base)};
  }
  std::string block = lay_out(frames, rows);
  for (std::size_t column = 0; column < columns; ++column) {
    fill_column(block, columns, column, rows,
                [&](std::size_t row) { return values[row * columns + column]; });
  }
  return block;
}

void replace_row(std::string& block, std::size_t rows, std::size_t row,
                 std::span<const Word> values) {
  for (std::size_t column = 0; column < values.size(); ++column) {
    if (!holds(frame_of(block.data(), column), values[column]))
      block = widen(block.data(), rows, values);
    write_column(&block[offset_of(block.data(), values.size(), row)],
                 frame_of(block.data(), column), values[column]);
  }
}

}  // namespace stepwatch::packed
