#pragma once

#include <cstddef>
#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "base/file.h"

namespace stepwatch::flight_recorder {

constexpr std::size_t kMostDumpValues = std::size_t{1} << 22;

/// The plain data of a Python pickle of protocol 2 to 5, without the members named `left_out`.
/// Tuples become arrays, and keys texts. Nothing is ever run or imported: a pickle that names a
/// class or a function, is damaged, or unfolds to far more than its size throws Error.
nlohmann::json read_pickle(std::string_view bytes, std::string_view left_out, const Path& name);

}  // namespace stepwatch::flight_recorder
