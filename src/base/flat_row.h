#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <type_traits>

#include "base/members.h"

/// A row as a list of 64-bit columns. A row is an integer, an enumeration, an optional row, or a
/// plain struct of rows.
namespace stepwatch::flat {

template <class T>
concept Integer = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T>
concept Optional = std::is_same_v<T, std::optional<typename T::value_type>>;

/// Calls `put` with each column. What is absent counts as its default.
template <class Row>
STEPWATCH_INLINE constexpr void write(const Row& row, auto& put) {
  if constexpr (Integer<Row>) {
    put(static_cast<std::uint64_t>(row));
  } else if constexpr (Optional<Row>) {
    put(row.has_value());
    write(row ? *row : typename Row::value_type{}, put);
  } else {
    with_members(row, [&](const auto&... member) STEPWATCH_INLINE { (write(member, put), ...); });
  }
}

/// Calls `get` for each column.
template <class Row>
STEPWATCH_INLINE inline void read(Row& row, auto& get) {
  if constexpr (Integer<Row>) {
    row = static_cast<Row>(get());
  } else if constexpr (Optional<Row>) {
    const bool is_there = get() != 0;
    typename Row::value_type value{};
    read(value, get);
    row = is_there ? Row(value) : std::nullopt;
  } else {
    with_members(row, [&](auto&... member) STEPWATCH_INLINE { (read(member, get), ...); });
  }
}

template <class Row>
consteval std::size_t count_columns() {
  std::size_t count = 0;
  const auto put = [&](std::uint64_t) { ++count; };
  write(Row{}, put);
  return count;
}

}  // namespace stepwatch::flat
