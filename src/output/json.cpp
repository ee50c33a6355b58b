#include "output/json.h"

#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include <cassert>
#include "base/text.h"

namespace stepwatch {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& value) {
  // JSON lets some characters through that steer a terminal. Only then is all but ASCII escaped.
  std::string text = value.dump(-1, ' ', false, Json::error_handler_t::replace);
  if (to_printable(text) == text) return text;
  return value.dump(-1, ' ', true, Json::error_handler_t::replace);
}

Json to_json(const Column& column, const Cell& cell) {
  if (const auto* integer = std::get_if<std::int64_t>(&cell)) {
    return column.type == ColumnType::kBoolean ? Json(*integer != 0) : Json(*integer);
  }
  if (const auto* real = std::get_if<double>(&cell)) return *real;
  if (const auto* text = std::get_if<std::string_view>(&cell)) return *text;
  if (const auto* ids = std::get_if<IdList>(&cell)) return std::vector(ids->begin(), ids->end());
  return nullptr;
}

Json to_json(std::span<const Column> columns, std::span<const Cell> cells) {
  Json row = Json::object();
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const Column& column = columns[i];
    if (column.group.empty()) {
      row[column.name] = to_json(column, cells[i]);
      continue;
    }
    const bool starts_group = !row.contains(column.group);
    Json& group = row[column.group];
    if (starts_group ? !std::holds_alternative<Null>(cells[i]) : !group.is_null()) {
      group[column.name] = to_json(column, cells[i]);
    }
  }
  return row;
}

/// The rows of a table that has a parent, by their first cell and without it.
std::map<Json, Json> rows_by_parent(const Table& table) {
  std::map<Json, Json> lists;
  table.for_each_row([&](std::span<const Cell> cells) {
    lists[to_json(table.columns.front(), cells.front())].push_back(
        to_json(std::span(table.columns).subspan(1), cells.subspan(1)));
  });
  return lists;
}

void write_json_table(const Table& table, std::span<const Table> all, TextSink& sink) {
  std::map<std::string, std::map<Json, Json>> children;
  for (const Table& other : all) {
    if (other.parent == table.name) children[other.name] = rows_by_parent(other);
  }
  sink.write(",\n " + dump(table.name) + (table.is_one_row ? ": " : ": ["));
  std::string_view separator = table.is_one_row ? "" : "\n  ";
  table.for_each_row([&](std::span<const Cell> cells) {
    assert(fits(table.columns, cells));
    Json row = to_json(table.columns, cells);
    for (auto& [name, lists] : children) {
      Json list = std::move(lists[row.front()]);
      row[name] = std::move(list);
    }
    sink.write(std::exchange(separator, ",\n  "));
    sink.write(dump(row));
  });
  if (!table.is_one_row) sink.write("]");
  if (separator.empty()) sink.write("null");
}

}  // namespace

void write_json(std::span<const Table> tables, TextSink& sink) {
  sink.write("{\"schema\": 1");
  for (const Table& table : tables) {
    if (table.is_in_json && table.parent.empty()) write_json_table(table, tables, sink);
  }
  sink.write("}\n");
}

void write_json_lines(const Table& table, TextSink& sink) {
  table.for_each_row(
      [&](std::span<const Cell> cells) { sink.write(dump(to_json(table.columns, cells)) + '\n'); });
}

std::string json_string(std::string_view text) { return dump(text); }

void write_agent_status(int code, std::string_view error, std::span<const Path> files,
                        std::span<const Warning> warnings, TextSink& sink) {
  Json message = {{"files", Json::array()}, {"warnings", Json::array()}};
  if (!error.empty()) message["error"] = error;
  for (const Path& file : files) message["files"].push_back(file.string());
  for (const Warning& warning : warnings) {
    message["warnings"].push_back(
        {{"code", warning.code}, {"count", warning.count}, {"message", warning.message}});
  }
  sink.write(dump({{"status", error.empty() ? "success" : "error"},
                   {"code", code},
                   {"message", message},
                   {"suggestion", ""}}) +
             '\n');
}

}  // namespace stepwatch
