#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "table/table.h"

/// How a column is declared. A struct lists its own next to its members:
///
///   struct Transfer {
///     Nanos time = 0;
///     std::optional<Bytes> size;
///
///     static constexpr auto columns() {
///       return std::tuple(
///           column("time_ns", &Transfer::time, Unit::kDuration, merge::Sum(), "Its length."),
///           column("bytes", &Transfer::size, Unit::kBytes, merge::Sum(), "What it moved."));
///     }
///   };
///
/// A value comes from a member, or from any function of the row. It is an integer, a real number, a
/// bool, a text, a list of ids, or an enum with a `name_of`. An empty optional or a null pointer is
/// null. A value that has columns of its own becomes a group of those, as Distribution does.
namespace stepwatch {

/// The rule of a column that is never merged, or that is the same in the rows that are.
struct NotMerged {};

template <class Get, class Rule = NotMerged, class Parts = std::tuple<>>
struct ColumnDeclaration {
  /// Empty for a value whose columns stand among those of the row.
  std::string_view name;
  Get get;
  Unit unit = Unit::kNone;
  Rule rule;
  std::string_view doc;
  /// The columns of the value, where they are not those that its type declares.
  Parts parts;
};

template <class Get, class Rule>
constexpr auto column(std::string_view name, Get get, Unit unit, Rule rule, std::string_view doc) {
  return ColumnDeclaration<Get, Rule>{name, get, unit, rule, doc};
}

template <class Get>
constexpr auto column(std::string_view name, Get get, Unit unit, std::string_view doc) {
  return column(name, get, unit, NotMerged(), doc);
}

template <class Get>
constexpr auto column(std::string_view name, Get get, std::string_view doc) {
  return column(name, get, Unit::kNone, doc);
}

/// Columns of the value that `get` gives, which are one object in JSON and `<name>_...` elsewhere.
template <class Get, class... Parts>
constexpr auto column_group(std::string_view name, Get get, std::string_view doc, Parts... parts) {
  return ColumnDeclaration<Get, NotMerged, std::tuple<Parts...>>{
      name, get, Unit::kNone, {}, doc, std::tuple<Parts...>(parts...)};
}

/// The same among the row's own columns. Without `parts`, they are those that the type declares.
template <class Get, class... Parts>
constexpr auto columns_of(Get get, Parts... parts) {
  return column_group({}, get, {}, parts...);
}

/// For a text that is empty where it is unknown.
template <class Row>
constexpr auto unless_empty(std::string Row::* text) {
  return [text](const Row& row) { return (row.*text).empty() ? nullptr : &(row.*text); };
}

/// For the number of items in a list.
template <class Row, class List>
constexpr auto size_of(List Row::* list) {
  return [list](const Row& row) { return std::ssize(row.*list); };
}

template <class T>
concept HasColumns = requires { T::columns(); };

/// Calls `visit(declaration)` for each of a tuple.
constexpr void for_each_column(const auto& columns, auto visit) {
  std::apply([&](const auto&... one) { (visit(one), ...); }, columns);
}

/// Calls `visit(name, value)` for each column that the type of `row` declares.
template <HasColumns Row>
void for_each_value(Row& row, auto visit) {
  for_each_column(Row::columns(),
                  [&](const auto& one) { visit(one.name, std::invoke(one.get, row)); });
}

}  // namespace stepwatch
