#pragma once

#include <cstddef>
#include <cstdlib>
#include <tuple>
#include <type_traits>

#include "base/inlining.h"

/// The members of a plain struct, found by the compiler. Boost.PFR does the same, but came with
/// Boost 1.75, and Debian 12 and Ubuntu 22.04 have 1.74.
namespace stepwatch {
namespace detail {

struct AnyMember {
  template <class T>
  operator T() const {  // NOLINT(*-explicit-*): it stands for a value of any type.
    std::abort();
  }
};

/// A struct can be initialised from as many values as it has members, and from no more.
template <class T, class... Values>
consteval std::size_t count_members() {
  if constexpr (requires { T{Values{}..., AnyMember{}}; }) {
    return count_members<T, Values..., AnyMember>();
  } else {
    return sizeof...(Values);
  }
}

}  // namespace detail

/// A struct with no constructor, base class, array or private member.
template <class T>
concept PlainStruct = std::is_aggregate_v<T> && std::is_class_v<T>;

template <PlainStruct T>
constexpr std::size_t kMemberCount = detail::count_members<T>();

/// Calls `use` once, with all members of `value` in their order.
template <PlainStruct T>
STEPWATCH_INLINE constexpr auto with_members(T& value, auto use) {
  constexpr std::size_t kCount = kMemberCount<std::remove_const_t<T>>;
  static_assert(kCount <= 26, "group some of these members in a struct of their own");
  if constexpr (kCount == 0) return use();
  // A binding cannot be a pack before C++26.
#define STEPWATCH_TIE(count, ...)    \
  if constexpr (kCount == (count)) { \
    auto& [__VA_ARGS__] = value;     \
    return use(__VA_ARGS__);         \
  }
  STEPWATCH_TIE(1, a)
  STEPWATCH_TIE(2, a, b)
  STEPWATCH_TIE(3, a, b, c)
  STEPWATCH_TIE(4, a, b, c, d)
  STEPWATCH_TIE(5, a, b, c, d, e)
  STEPWATCH_TIE(6, a, b, c, d, e, f)
  STEPWATCH_TIE(7, a, b, c, d, e, f, g)
  STEPWATCH_TIE(8, a, b, c, d, e, f, g, h)
  STEPWATCH_TIE(9, a, b, c, d, e, f, g, h, i)
  STEPWATCH_TIE(10, a, b, c, d, e, f, g, h, i, j)
  STEPWATCH_TIE(11, a, b, c, d, e, f, g, h, i, j, k)
  STEPWATCH_TIE(12, a, b, c, d, e, f, g, h, i, j, k, l)
  STEPWATCH_TIE(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  STEPWATCH_TIE(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  STEPWATCH_TIE(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  STEPWATCH_TIE(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
  STEPWATCH_TIE(17, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q)
  STEPWATCH_TIE(18, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r)
  STEPWATCH_TIE(19, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s)
  STEPWATCH_TIE(20, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
  STEPWATCH_TIE(21, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u)
  STEPWATCH_TIE(22, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v)
  STEPWATCH_TIE(23, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w)
  STEPWATCH_TIE(24, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x)
  STEPWATCH_TIE(25, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y)
  STEPWATCH_TIE(26, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t, u, v, w, x, y, z)
#undef STEPWATCH_TIE
}

template <PlainStruct T>
auto tie_members(T& value) {
  return with_members(value, [](auto&... members) { return std::tie(members...); });
}

}  // namespace stepwatch
