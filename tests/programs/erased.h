#pragma once

#include <type_traits>

/// A type as it is passed: handles are void*, and enumerations int.
template <class T>
struct Erased {
  using Type = std::conditional_t<std::is_enum_v<T> && sizeof(T) == sizeof(int), int, T>;
};
template <class T>
struct Erased<T*> {
  using Type = Erased<T>::Type*;
};
template <class T>
  requires std::is_class_v<T> || std::is_void_v<T>
struct Erased<T*> {
  using Type = void*;
};
template <class Result, class... Parameters>
struct Erased<Result(Parameters...)> {
  using Type = Erased<Result>::Type(typename Erased<Parameters>::Type...);
};
