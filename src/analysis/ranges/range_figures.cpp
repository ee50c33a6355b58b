#include "analysis/ranges/range_figures.h"

#include <span>

#include "base/sort_rows.h"

namespace stepwatch {
namespace {

const StepRangeRow* row_of(const StepRangeRow* row) { return row; }
const StepRangeRow* row_of(const RangeCell* cell) { return &cell->row; }

/// Rows are large, so each is moved only to its place. Most steps have the ranges of the step
/// before in the same order, and so the same places.
template <class Item>
class StepSorter {
 public:
  /// Returns whether no range occurs twice.
  bool sort(std::span<Item> items) {
    const auto range_of = [](const Item& item) { return row_of(&item)->range; };
    if (!std::ranges::equal(items, ranges_, {}, range_of)) {
      ranges_.clear();
      for (const Item& item : items) ranges_.push_back(range_of(item));
      find_order();
    }
    if (!is_in_order_) {
      unsorted_.assign(items.begin(), items.end());
      for (std::size_t i = 0; i < items.size(); ++i) items[i] = unsorted_[order_[i]];
    }
    return are_distinct_;
  }

 private:
  void find_order() {
    order_ = stable_order(ranges_.size(),
                          [&](std::size_t a, std::size_t b) { return ranges_[a] < ranges_[b]; });
    is_in_order_ = std::ranges::is_sorted(order_);
    are_distinct_ = std::ranges::adjacent_find(
                        order_, {}, [&](std::size_t i) { return ranges_[i]; }) == order_.end();
  }

  std::vector<std::uint32_t> ranges_;
  std::vector<std::size_t> order_;
  bool is_in_order_ = true;
  bool are_distinct_ = true;
  std::vector<Item> unsorted_;
};

template <class Item>
std::vector<std::span<Item>> split_by_step(std::vector<Item>& items) {
  std::vector<std::span<Item>> runs;
  for (std::size_t first = 0, next = 0; first < items.size(); first = next) {
    while (next < items.size() && row_of(&items[next])->step == row_of(&items[first])->step) ++next;
    runs.push_back(std::span(items).subspan(first, next - first));
  }
  return runs;
}

}  // namespace

void sort_within_steps(std::vector<StepRangeRow>& rows) {
  StepSorter<StepRangeRow> sorter;
  for (const std::span<StepRangeRow> run : split_by_step(rows)) sorter.sort(run);
}

void put_in_order(std::vector<RangeCell>& cells) {
  std::vector<std::span<RangeCell>> runs = split_by_step(cells);
  const auto step_of = [](std::span<RangeCell> run) { return run.front().row.step; };
  if (!std::ranges::is_sorted(runs, {}, step_of)) {
    sort_rows(runs, {}, step_of);
    std::vector<RangeCell> by_step;
    by_step.reserve(cells.size());
    for (const std::span<RangeCell> run : runs)
      by_step.insert(by_step.end(), run.begin(), run.end());
    cells = std::move(by_step);
    runs = split_by_step(cells);
  }
  StepSorter<RangeCell> sorter;
  bool are_distinct = true;
  for (const std::span<RangeCell> run : runs) are_distinct &= sorter.sort(run);
  if (!are_distinct)
    combine(cells, [](const RangeCell& cell) { return cell.key(); }, merge_row<RangeCell>);
}

}  // namespace stepwatch
