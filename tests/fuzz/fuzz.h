#pragma once

#include <cstdlib>
#include <string_view>

/// Each target defines `fuzz`, which must survive any input. entry.cpp makes a program of it.
namespace stepwatch {

void fuzz(std::string_view input);

inline void require(bool holds) {
  if (!holds) std::abort();
}

}  // namespace stepwatch
