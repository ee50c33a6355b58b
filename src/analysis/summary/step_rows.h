#pragma once

#include <algorithm>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <utility>
#include <vector>

#include "base/ids.h"

namespace stepwatch {

/// A rank's rows in the order of their steps. They are kept in blocks, which may be on disk.
template <class Row>
class StepRows {
  using Block = std::shared_ptr<const std::vector<Row>>;
  struct Entry {
    std::optional<StepId> first_step;
    std::function<Block()> load;
  };

 public:
  /// Blocks may come in any order, but no step's rows are in two.
  void add(std::optional<StepId> first_step, std::function<Block()> load) {
    blocks_.insert(std::ranges::upper_bound(blocks_, first_step, {}, &Entry::first_step),
                   {first_step, std::move(load)});
  }

  void add(std::vector<Row> rows) {
    if (rows.empty()) return;
    const Block block = std::make_shared<const std::vector<Row>>(std::move(rows));
    add(block->front().step, [block] { return Block(block); });
  }

  void for_each(const auto& use) const {
    for (const Entry& entry : blocks_) {
      const Block block = entry.load();
      for (const Row& row : *block) use(row);
    }
  }

  /// Holds one block at a time, so it is quickest if the steps are asked for in order.
  class Cursor {
   public:
    explicit Cursor(const StepRows& rows) : entries_(rows.blocks_) {}

    /// They are valid until the next call.
    std::span<const Row> at(std::optional<StepId> step) {
      const std::size_t count =
          std::ranges::upper_bound(entries_, step, {}, &Entry::first_step) - entries_.begin();
      if (count == 0) return {};
      if (std::exchange(loaded_, count) != count) block_ = entries_[count - 1].load();
      return std::ranges::equal_range(*block_, step, {},
                                      [](const Row& row) { return std::optional(row.step); });
    }

   private:
    std::span<const Entry> entries_;
    std::size_t loaded_ = 0;
    Block block_;
  };

 private:
  std::vector<Entry> blocks_;
};

}  // namespace stepwatch
