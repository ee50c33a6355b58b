#pragma once

#include <cassert>
#include <deque>
#include <iterator>
#include <ranges>
#include <utility>

#include "base/ids.h"
#include "table/columns.h"

/// Makes tables from declarations of columns. Where none is given, they are those of the rows'
/// type.
namespace stepwatch {
namespace detail {

template <class T>
concept Nullable = requires(const T& value) {
  *value;
  static_cast<bool>(value);
};

/// The type that is left without references, optionals and pointers.
template <class T>
struct Bare : std::remove_cvref<T> {};
template <Nullable T>
struct Bare<T> : Bare<decltype(*std::declval<T>())> {};

template <class Row, class Declaration>
using ResultOf = std::invoke_result_t<decltype(Declaration::get), const Row&>;
template <class Row, class Declaration>
using ValueOf = Bare<ResultOf<Row, Declaration>>::type;

/// The columns of a declaration's value; none if it is a single cell.
template <class Value, class Parts>
constexpr decltype(auto) parts_of(const Parts& declared) {
  if constexpr (std::tuple_size_v<Parts> == 0 && HasColumns<Value>) {
    return Value::columns();
  } else {
    return declared;
  }
}

template <class Value, class Declaration>
concept IsGroup = HasColumns<Value> || std::tuple_size_v<decltype(Declaration::parts)> > 0;

template <class Value>
constexpr ColumnType type_of() {
  if (std::is_same_v<Value, bool>) return ColumnType::kBoolean;
  if (std::is_integral_v<Value>) return ColumnType::kInteger;
  if (std::is_floating_point_v<Value>) return ColumnType::kReal;
  return std::is_convertible_v<const Value&, IdList> ? ColumnType::kIdList : ColumnType::kText;
}

template <class Row>
void describe(const auto& declarations, const Column& outer, std::vector<Column>& columns) {
  for_each_column(declarations, [&]<class Declaration>(const Declaration& one) {
    using Value = ValueOf<Row, Declaration>;
    if constexpr (IsGroup<Value, Declaration>) {
      assert(one.name.empty() || outer.group.empty());  // Groups do not nest.
      const Column group{.group = std::string(one.name), .group_doc = one.doc};
      describe<Value>(parts_of<Value>(one.parts), one.name.empty() ? outer : group, columns);
    } else {
      columns.push_back({std::string(one.name), type_of<Value>(), outer.group, one.unit, one.doc,
                         outer.group_doc});
    }
  });
}

/// The cells of one row after another.
class RowMaker {
 public:
  /// They are valid until the next call.
  template <class Row>
  std::span<const Cell> make(const Row& row, const auto& declarations) {
    cells_.clear();
    texts_.clear();
    add_all(&row, declarations);
    return cells_;
  }

 private:
  /// A null row gives null cells.
  template <class Row>
  void add_all(const Row* row, const auto& declarations) {
    for_each_column(declarations, [&]<class Declaration>(const Declaration& one) {
      using Value = ValueOf<Row, Declaration>;
      if constexpr (IsGroup<Value, Declaration>) {
        using Result = ResultOf<Row, Declaration>;
        static_assert(std::is_lvalue_reference_v<Result> || std::is_pointer_v<Result>,
                      "cells refer to the texts of a group, which so cannot be a temporary");
        const Value* value = row == nullptr ? nullptr : address_of(std::invoke(one.get, *row));
        this->add_all(value, parts_of<Value>(one.parts));
      } else if (row == nullptr) {
        cells_.emplace_back();
      } else {
        this->add(std::invoke(one.get, *row));
      }
    });
  }

  /// Null for a value that is absent or, like a distribution of no samples, says that it is empty.
  template <class T>
  static const Bare<T>::type* address_of(const T& value) {
    if constexpr (Nullable<T>) {
      return value ? address_of(*value) : nullptr;
    } else if constexpr (requires { value.empty(); }) {
      return value.empty() ? nullptr : &value;
    } else {
      return &value;
    }
  }

  template <class T>
  void add(T&& value) {
    using Value = std::remove_cvref_t<T>;
    if constexpr (Nullable<Value>) {
      if (value) return add(*std::forward<T>(value));
      cells_.emplace_back();
    } else if constexpr (std::is_enum_v<Value>) {
      cells_.emplace_back(name_of(value));
    } else if constexpr (std::is_integral_v<Value>) {
      cells_.emplace_back(static_cast<std::int64_t>(value));
    } else if constexpr (std::is_same_v<T, std::string>) {
      cells_.emplace_back(texts_.emplace_back(std::forward<T>(value)));
    } else {
      static_assert(std::is_lvalue_reference_v<T> || std::is_trivially_copyable_v<Value>);
      cells_.emplace_back(value);
    }
  }

  std::vector<Cell> cells_;
  /// Those that were made for this row.
  std::deque<std::string> texts_;
};

}  // namespace detail

/// A table whose rows `generate(emit)` passes to `emit` one by one, as values of type Row.
template <class Row, class Generate, class... Declarations>
Table generated_table(std::string name, std::string_view doc, Generate generate,
                      Declarations... given) {
  const auto declarations = std::tuple(columns_of(std::identity(), given...));
  Table table{.name = std::move(name), .doc = doc};
  detail::describe<Row>(declarations, {}, table.columns);
  table.for_each_row = [generate = std::move(generate), declarations](const RowSink& sink) {
    detail::RowMaker maker;
    generate([&](const Row& row) { sink(maker.make(row, declarations)); });
  };
  return table;
}

/// A table with a row for each of `rows`.
template <std::ranges::sized_range Rows>
Table make_table(std::string name, std::string_view doc, const Rows& rows, auto... declarations) {
  const auto generate = [&rows](const auto& emit) {
    for (const auto& row : rows) emit(row);
  };
  Table table = generated_table<std::ranges::range_value_t<Rows>>(std::move(name), doc, generate,
                                                                  declarations...);
  table.is_empty = std::empty(rows);
  return table;
}

template <class Row>
Table one_row_table(std::string name, std::string_view doc, const Row& row, auto... declarations) {
  Table table = generated_table<Row>(
      std::move(name), doc, [&row](const auto& emit) { emit(row); }, declarations...);
  table.is_one_row = true;
  return table;
}

constexpr auto rank_column(auto get) { return column("rank", get, "The rank."); }

/// A table of the `items` of each of `ranks`, with the rank as its first column.
template <class OfRank, class Item>
Table per_rank_table(std::string name, std::string_view doc, const std::vector<OfRank>& ranks,
                     std::vector<Item> OfRank::* items, auto... declarations) {
  using Row = std::pair<Rank, const Item*>;
  const auto generate = [&ranks, items](const auto& emit) {
    for (const OfRank& rank : ranks) {
      for (const Item& item : rank.*items) emit(Row(rank.rank, &item));
    }
  };
  return generated_table<Row>(std::move(name), doc, generate, rank_column(&Row::first),
                              columns_of(&Row::second, declarations...));
}

}  // namespace stepwatch
