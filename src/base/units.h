#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace stepwatch {

/// `digits` significant digits and the largest unit that fits: "950 ns", "12.34 ms", "1.500 s".
std::string format_duration(double nanoseconds, int digits = 4);

/// For how long something has lasted: "12 ms", "96 s", "5 min", "2 h 10 min".
std::string format_age(std::int64_t nanoseconds);

/// "512 B", "1.50 GiB".
std::string format_bytes(double bytes);

/// Reads "64M", "64MiB", "1.5 GB" or a number of bytes. As in coreutils, only "MB" and its like
/// are powers of 1000. Empty if `text` is none of these.
std::optional<std::uint64_t> parse_bytes(std::string_view text);

/// Reads "30s", "500ms", "1.5m", "2h" or a number of seconds, as nanoseconds. Empty if `text` is
/// none of these.
std::optional<std::int64_t> parse_duration(std::string_view text);

/// "312 TFLOP/s".
std::string format_flops(double per_second);

/// Reads "312T", "312 TFLOP/s" or "3.12e14". Empty if `text` is none of these.
std::optional<double> parse_flops(std::string_view text);

/// "1,234,567".
std::string format_count(std::int64_t count);

}  // namespace stepwatch
