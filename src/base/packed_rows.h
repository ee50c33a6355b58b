#pragma once

#include <algorithm>
#include <array>
#include <cassert>
#include <cstddef>
#include <memory>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/flat_row.h"
#include "base/index_iterator.h"
#include "base/packed_block.h"
#include "base/spilled_blocks.h"

namespace stepwatch {

/// A list of rows (flat_row.h) that loses nothing, yet takes a tenth of a vector's memory or less,
/// since neighbouring rows differ in few bits (packed_block.h). Any row can be read at once, and
/// the compiler decodes only the members that the caller uses.
///
/// A row whose members move together, as its times do, packs tighter if it can state them as
/// distances from each other: `make_relative()`, which `make_absolute()` undoes.
///
/// The rows after the last block are not packed yet. So a short list costs no time.
template <class Row>
class PackedRows {
 public:
  using value_type = Row;
  using Iterator = IndexIterator<PackedRows>;
  using Span = std::ranges::subrange<Iterator>;

  PackedRows() = default;
  /// They stay as they are, until `pack` or `spill` is called or a row is added.
  explicit PackedRows(std::vector<Row> rows) : loose_(std::move(rows)) {}

  PackedRows(const PackedRows&) = default;
  /// Like a vector, it leaves the other empty.
  PackedRows(PackedRows&& other) noexcept { swap(other); }
  PackedRows& operator=(const PackedRows&) = default;
  PackedRows& operator=(PackedRows&& other) noexcept {
    PackedRows(std::move(other)).swap(*this);
    return *this;
  }
  ~PackedRows() = default;

  static PackedRows packed(std::vector<Row> rows) {
    PackedRows all(std::move(rows));
    all.pack();
    return all;
  }

  std::size_t size() const { return packed_ + loose_.size(); }
  bool empty() const { return size() == 0; }
  Iterator begin() const { return {*this, 0}; }
  Iterator end() const { return {*this, size()}; }
  Span span(std::size_t first, std::size_t count) const {
    return {Iterator(*this, first), Iterator(*this, first + count)};
  }

  // NOLINTNEXTLINE(readability-const-return-type): else an assignment to the copy would compile.
  STEPWATCH_INLINE const Row operator[](std::size_t index) const {
    assert(index < size());
    if (index >= packed_) return loose_[index - packed_];
    const char* block =
        spilled_ ? spilled_->read(index / kBlockRows) : blocks_[index / kBlockRows].data();
    const char* bytes = block + packed::offset_of(block, kColumns, index % kBlockRows);
    std::size_t column = 0;
    const auto get = [&]() STEPWATCH_INLINE { return packed::read_column(block, bytes, column++); };
    Row row{};
    flat::read(row, get);
    if constexpr (kIsRelative) row.make_absolute();
    return row;
  }

  void set(std::size_t index, const Row& row) {
    assert(index < size() && !spilled_);
    if (index >= packed_) {
      loose_[index - packed_] = row;
      return;
    }
    std::array<packed::Word, kColumns> values{};
    flatten(row, values.data());
    const std::size_t rest = packed_ - index / kBlockRows * kBlockRows;
    packed::replace_row(blocks_[index / kBlockRows], std::min(rest, kBlockRows), index % kBlockRows,
                        values);
  }

  void push_back(const Row& row) {
    assert(!spilled_);
    if (packed_ % kBlockRows != 0) open_last_block();
    loose_.push_back(row);
    if (loose_.size() >= kBlockRows) pack_loose();
  }

  void pack() {
    pack_loose();
    loose_.shrink_to_fit();
    blocks_.shrink_to_fit();
  }

  /// Moves the rows to the file, if there is one and it has room. They can then only be read, and
  /// by one thread at a time. That is quick if a row is near the one that was read before.
  void spill(const std::shared_ptr<SpillFile>& file) {
    if (file == nullptr || spilled_) return;
    pack();
    spilled_ = SpilledBlocks::write(file, blocks_);
    if (spilled_) blocks_ = std::vector<std::string>();
  }

  std::size_t bytes_in_memory() const {
    std::size_t bytes = loose_.capacity() * sizeof(Row);
    for (const std::string& block : blocks_) bytes += block.size();
    return bytes;
  }

  std::vector<Row> unpacked() const& {
    std::vector<Row> rows;
    rows.reserve(size());
    for (const Row& row : *this) rows.push_back(row);
    return rows;
  }
  std::vector<Row> unpacked() && {
    PackedRows taken = std::move(*this);
    return taken.packed_ == 0 ? std::move(taken.loose_) : taken.unpacked();
  }

  // For wire.h, whose integers are shorter for being small.
  void encode(auto& writer) const {
    std::vector<Row> rows = unpacked();
    if constexpr (kIsRelative) std::ranges::for_each(rows, &Row::make_relative);
    writer.put(rows);
  }
  bool decode(auto& reader) {
    std::vector<Row> rows;
    if (!reader.get(rows)) return false;
    if constexpr (kIsRelative) std::ranges::for_each(rows, &Row::make_absolute);
    *this = packed(std::move(rows));
    return true;
  }

 private:
  static constexpr std::size_t kBlockRows = 256;
  static constexpr std::size_t kColumns = flat::count_columns<Row>();
  static constexpr bool kIsRelative = requires(Row row) { row.make_relative(); };

  void swap(PackedRows& other) noexcept {
    std::swap(packed_, other.packed_);
    blocks_.swap(other.blocks_);
    loose_.swap(other.loose_);
    spilled_.swap(other.spilled_);
  }

  static void flatten(Row row, packed::Word* values) {
    if constexpr (kIsRelative) row.make_relative();
    const auto put = [&](packed::Word value) STEPWATCH_INLINE { *values++ = value; };
    flat::write(row, put);
  }

  void pack_loose() {
    std::vector<packed::Word> values;
    for (std::size_t first = 0; first < loose_.size(); first += kBlockRows) {
      const std::size_t count = std::min(kBlockRows, loose_.size() - first);
      values.resize(count * kColumns);
      for (std::size_t i = 0; i < count; ++i) flatten(loose_[first + i], &values[i * kColumns]);
      blocks_.push_back(packed::make_block(values, kColumns));
    }
    packed_ += loose_.size();
    loose_.clear();
  }

  /// Only the last block may be short, and then no loose row follows it.
  void open_last_block() {
    const std::size_t first = packed_ / kBlockRows * kBlockRows;
    for (std::size_t index = first; index < packed_; ++index) loose_.push_back((*this)[index]);
    blocks_.pop_back();
    packed_ = first;
  }

  std::size_t packed_ = 0;
  /// Empty once they have been spilled.
  std::vector<std::string> blocks_;
  std::vector<Row> loose_;
  std::shared_ptr<const SpilledBlocks> spilled_;
};

}  // namespace stepwatch
