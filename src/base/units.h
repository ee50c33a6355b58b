#pragma once

#include <cstdint>
#include <string>

namespace stepwatch {

/// `digits` significant digits and the largest unit that fits: "950 ns", "12.34 ms", "1.500 s".
std::string format_duration(double nanoseconds, int digits = 4);

/// "1,234,567".
std::string format_count(std::int64_t count);

}  // namespace stepwatch
