#pragma once

#include "runtime/recorder/levels/activity.h"

/// The loader can bring in several copies of this library: one that the program links, one that
/// Python imports, one that NVTX injects. The earliest does all the work, so a process has one
/// recorder. The others reach it through the C interface, which is the same in every version.
namespace stepwatch::recorder {

/// Once, when the library is loaded. Returns whether there is an earlier copy.
bool find_first_copy() noexcept;

/// Null if the first copy is of a version that lacks it.
void* symbol_of_first_copy(const char* name) noexcept;

/// Calls the first copy's `Function`, which is named `name`.
template <auto& Function, class... Arguments>
[[gnu::cold, gnu::noinline]] auto call_first_copy(const char* name,
                                                  Arguments... arguments) noexcept {
  using Result = decltype(Function(arguments...));
  static const auto first = reinterpret_cast<decltype(&Function)>(symbol_of_first_copy(name));
  return first != nullptr ? first(arguments...) : Result();
}

}  // namespace stepwatch::recorder

/// Begins an exported function: in a later copy, hands the call on and returns.
#define STEPWATCH_YIELD_TO_FIRST_COPY(function, ...)                                     \
  if (::stepwatch::recorder::activity::has(::stepwatch::recorder::activity::kLaterCopy)) \
  return ::stepwatch::recorder::call_first_copy<function>(#function __VA_OPT__(, ) __VA_ARGS__)
