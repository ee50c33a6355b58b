#include "output/html.h"

#include <fmt/format.h>

#include <array>
#include <string>
#include <vector>

#include "base/text.h"
#include "output/json.h"
#include "output/text/terminal.h"
#include "table/make_table.h"

namespace stepwatch {
namespace {

constexpr std::string_view kTemplate =
#include "web/page.html.inc"
    ;

constexpr std::string_view kStyle =
#include "web/page.css.inc"
    ;

/// Each script may use those before it.
constexpr std::array<std::string_view, 17> kScripts = {
#include "web/dom.js.inc"
    ,
#include "web/format.js.inc"
    ,
#include "web/table.js.inc"
    ,
#include "web/plot.js.inc"
    ,
#include "web/spots.js.inc"
    ,
#include "web/step_detail.js.inc"
    ,
#include "web/heat_map.js.inc"
    ,
#include "web/layout.js.inc"
    ,
#include "web/timeline.js.inc"
    ,
#include "web/step_times.js.inc"
    ,
#include "web/breakdown.js.inc"
    ,
#include "web/memory.js.inc"
    ,
#include "web/names.js.inc"
    ,
#include "web/shares.js.inc"
    ,
#include "web/changes.js.inc"
    ,
#include "web/any_tables.js.inc"
    ,
#include "web/main.js.inc"
};

void write_escaped(std::string_view text, std::string_view special,
                   const std::function<std::string_view(char)>& escape, TextSink& sink) {
  for (std::size_t at = 0; (at = text.find_first_of(special)) != std::string_view::npos;) {
    sink.write(text.substr(0, at));
    sink.write(escape(text[at]));
    text.remove_prefix(at + 1);
  }
  sink.write(text);
}

/// Texts that differ only in what is left out stay different.
std::string shorten(const std::string& text, std::size_t longest) {
  const std::string shorter = abbreviate(text, longest);
  return shorter == text
             ? text
             : fmt::format("{} #{:06x}", shorter, std::hash<std::string>()(text) & 0xFF'FFFF);
}

struct TableOnPage {
  std::string_view name;
  std::string_view doc;
  std::int64_t rows = 0;
};

struct ColumnOnPage {
  std::string_view table;
  Column column;
};

/// A list of rows without groups, whatever the table is in JSON.
Table flattened(Table table) {
  for (Column& one : table.columns) one = {one.flat_name(), one.type};
  table.is_one_row = false;
  table.is_in_json = true;
  return for_page(std::move(table), kMostListed, kLongestMessage);
}

}  // namespace

Table for_page(Table table, std::size_t most_rows, std::size_t longest) {
  table.for_each_row = [rows = table.for_each_row, most_rows, longest](const RowSink& sink) {
    std::size_t count = 0;
    rows([&](std::span<const Cell> cells) {
      if (++count > most_rows) return;
      std::vector<Cell> row(cells.begin(), cells.end());
      std::vector<std::string> texts(row.size());
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (const auto* text = std::get_if<std::string_view>(&row[i])) {
          row[i] = texts[i] = shorten(to_printable(*text), longest);
        }
      }
      sink(row);
    });
  };
  return table;
}

// Without a `<`, nothing in a script element can end it or open a comment.
void write_page_data(std::string_view id, std::span<const Table> tables, TextSink& sink) {
  sink.write(std::string(R"(<script type="application/json" id=")").append(id).append("\">"));
  TextSink escaping([&](std::string_view text) {
    write_escaped(text, "<", [](char) { return "\\u003c"; }, sink);
  });
  write_json(tables, escaping);
  sink.write("</script>\n");
}

void write_page(std::string_view text, const std::function<void()>& write_all_data,
                TextSink& sink) {
  std::string_view rest = kTemplate;
  const auto copy_up_to = [&](std::string_view placeholder) {
    const std::size_t at = rest.find(placeholder);
    sink.write(rest.substr(0, at));
    rest.remove_prefix(at + placeholder.size());
  };
  copy_up_to("/* page.css */");
  sink.write(kStyle);
  copy_up_to("<!-- text -->");
  write_escaped(text, "<&", [](char c) { return c == '<' ? "&lt;" : "&amp;"; }, sink);
  copy_up_to("<!-- data -->");
  write_all_data();
  copy_up_to("/* scripts */");
  for (const std::string_view script : kScripts) sink.write(script);
  sink.write(rest);
}

void write_tables_page(std::string_view text, std::span<const Table> tables, TextSink& sink) {
  std::vector<Table> contents;
  std::vector<TableOnPage> listed;
  std::vector<ColumnOnPage> columns;
  for (const Table& table : tables) {
    contents.push_back(flattened(table));
    listed.push_back({table.name, table.doc});
    table.for_each_row([&](std::span<const Cell>) { ++listed.back().rows; });
    for (const Column& one : table.columns) columns.push_back({table.name, one});
  }
  const auto plain = [](std::string_view name, auto get) {
    return column(name, get, std::string_view());
  };
  const std::array index = {
      one_row_table("about", {}, text, plain("text", std::identity())),
      make_table("tables", {}, listed, plain("name", &TableOnPage::name),
                 plain("doc", &TableOnPage::doc), plain("rows", &TableOnPage::rows)),
      make_table("columns", {}, columns, plain("table", &ColumnOnPage::table),
                 columns_of(&ColumnOnPage::column, plain("name", &Column::flat_name),
                            plain("type", &Column::type), plain("doc", &Column::doc),
                            plain("unit", [](const Column& one) { return symbol_of(one.unit); }),
                            plain("is_date", [](const Column& one) {
                              return one.unit == Unit::kTimestamp;
                            })))};
  const auto data = [&] {
    write_page_data("index-data", index, sink);
    write_page_data("tables-data", contents, sink);
  };
  write_page(text, data, sink);
}

}  // namespace stepwatch
