#pragma once

#include <cstddef>
#include <functional>
#include <utility>
#include <vector>

namespace stepwatch {

/// The numbers below `count`, in the order of `is_less`, and in their own where it has none.
std::vector<std::size_t> stable_order(std::size_t count,
                                      const std::function<bool(std::size_t, std::size_t)>& is_less);

/// As std::ranges::stable_sort, for rows of a result and other lists that are not of events. Each
/// use of that takes about a second to compile, and all uses of this share one.
template <class Row, class Less = std::ranges::less, class Key = std::identity>
void sort_rows(std::vector<Row>& rows, Less less = {}, Key key = {}) {
  const auto is_less = [&](std::size_t a, std::size_t b) {
    return less(std::invoke(key, rows[a]), std::invoke(key, rows[b]));
  };
  std::vector<Row> sorted;
  sorted.reserve(rows.size());
  for (const std::size_t i : stable_order(rows.size(), is_less))
    sorted.push_back(std::move(rows[i]));
  rows = std::move(sorted);
}

}  // namespace stepwatch
