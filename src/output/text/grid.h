#pragma once

#include <optional>
#include <string>
#include <vector>

#include "output/text/terminal.h"

namespace stepwatch {

struct GridColumn {
  std::string heading;
  /// On a narrow terminal columns are left out, the highest number first. 0 always stays.
  int dispensability = 0;
  bool is_text = false;
};

/// Aligned columns that fit a terminal. The first holds names, and is shortened as needed.
class Grid {
 public:
  /// An empty cell is unknown. A column of nothing but unknowns is left out.
  using Row = std::vector<std::string>;

  explicit Grid(std::vector<GridColumn> columns) : columns_(std::move(columns)) {}

  void add_row(Row row);
  std::string render(const Terminal& terminal) const;

 private:
  std::vector<std::size_t> fit_widths(std::size_t available) const;
  std::string render_row(const Row& row, const std::vector<std::size_t>& widths) const;

  std::vector<GridColumn> columns_;
  std::vector<Row> rows_;
};

/// A duration for a grid cell, padded so that digits line up whatever the unit.
std::string duration_cell(std::optional<double> nanoseconds);

}  // namespace stepwatch
