#include "output/csv.h"

#include <fmt/compile.h>
#include <fmt/format.h>

#include <algorithm>
#include <iterator>
#include <string>

#include <cassert>
#include "base/text.h"

namespace stepwatch {
namespace {

std::string defuse(std::string_view text) {
  const std::string_view start = text.substr(std::min(text.find_first_not_of(" \n"), text.size()));
  const bool is_formula = starts_with_any(start, {"=", "+", "-", "@", "\t", "\r"});
  return (is_formula ? "'" : "") + to_printable(text, "\t\n");
}

void append_text(std::string& line, std::string_view text, bool always_quote = false) {
  if (!always_quote && text.find_first_of(",\"\r\n") == std::string_view::npos) {
    line += text;
    return;
  }
  line += '"';
  for (const char c : text) line.append(c == '"' ? 2 : 1, c);
  line += '"';
}

void append_cell(std::string& line, const Cell& cell) {
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), *integer);
  } else if (const auto* real = std::get_if<double>(&cell)) {
    const std::size_t start = line.size();
    fmt::format_to(std::back_inserter(line), FMT_COMPILE("{}"), *real);
    // Readers take the type of a column from its look.
    if (line.find_first_not_of("-0123456789", start) == std::string::npos) line += ".0";
  } else if (const auto* ids = std::get_if<IdList>(&cell)) {
    append_text(line, to_text(*ids));
  } else if (const auto* text = std::get_if<std::string_view>(&cell)) {
    // In many countries a spreadsheet starts a new cell at a semicolon or a tab.
    append_text(line, defuse(*text), text->find_first_of(";\t") != std::string_view::npos);
  }
}

}  // namespace

void write_csv(const Table& table, TextSink& sink) {
  std::string line;
  const auto write_line = [&] {
    line.back() = '\n';
    sink.write(line);
    line.clear();
  };
  for (const Column& column : table.columns) {
    append_text(line, column.flat_name());
    line += ',';
  }
  write_line();
  table.for_each_row([&](std::span<const Cell> cells) {
    assert(fits(table.columns, cells));
    for (const Cell& cell : cells) {
      append_cell(line, cell);
      line += ',';
    }
    write_line();
  });
}

}  // namespace stepwatch
