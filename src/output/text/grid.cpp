#include "output/text/grid.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace stepwatch {
namespace {

constexpr std::size_t kGap = 2;
/// Columns are left out sooner than names are cut below this.
constexpr std::size_t kRoomForNames = 32;
constexpr std::size_t kLeastRoomForNames = 8;

}  // namespace

void Grid::add_row(Row row) {
  for (std::string& cell : row) cell = to_printable(cell);
  rows_.push_back(std::move(row));
}

/// A width of 0 leaves the column out.
std::vector<std::size_t> Grid::fit_widths(std::size_t available) const {
  std::vector<std::size_t> widths(columns_.size());
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    for (const Row& row : rows_) widths[i] = std::max(widths[i], display_width(row[i]));
    if (widths[i] > 0 || i == 0) widths[i] = std::max(widths[i], columns_[i].heading.size());
  }
  for (;;) {
    std::size_t used = kGap;
    std::size_t least_needed = 0;
    for (std::size_t i = 1; i < columns_.size(); ++i) {
      if (widths[i] == 0) continue;
      used += kGap + widths[i];
      if (columns_[i].dispensability >= std::max(1, columns_[least_needed].dispensability)) {
        least_needed = i;
      }
    }
    if (least_needed == 0 || used + std::min(widths[0], kRoomForNames) <= available) {
      widths[0] = std::min(widths[0], std::max(available, used + kLeastRoomForNames) - used);
      return widths;
    }
    widths[least_needed] = 0;
  }
}

std::string Grid::render_row(const Row& row, const std::vector<std::size_t>& widths) const {
  std::string line;
  for (std::size_t i = 0; i < row.size(); ++i) {
    if (widths[i] == 0) continue;
    const std::string cell = row[i].empty() ? "-" : abbreviate(row[i], widths[i]);
    const std::string padding(widths[i] - std::min(widths[i], display_width(cell)), ' ');
    line.append(kGap, ' ').append(i == 0 || columns_[i].is_text ? cell + padding : padding + cell);
  }
  return line.substr(0, line.find_last_not_of(' ') + 1);
}

std::string Grid::render(const Terminal& terminal) const {
  const std::vector<std::size_t> widths = fit_widths(terminal.width);
  Row headings;
  for (const GridColumn& column : columns_) headings.push_back(column.heading);
  std::string text = terminal.paint(render_row(headings, widths), Emphasis::kFaint) + '\n';
  for (const Row& row : rows_) text += render_row(row, widths) + '\n';
  return text;
}

std::string duration_cell(std::optional<double> nanoseconds) {
  if (!nanoseconds) return {};
  const std::string text = format_duration(*nanoseconds);
  return text.ends_with(" s") ? text + ' ' : text;
}

}  // namespace stepwatch
