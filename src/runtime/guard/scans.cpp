#include "runtime/guard/scans.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace stepwatch::guard {

namespace {

/// The processor fetches ahead within a page, so reading several at once hides more latency.
constexpr std::size_t kStreams = 4;

/// Only an exponent of all ones carries into the sign. Without a branch, this is vectorised.
std::uint32_t carry_of(float value) {
  return (std::bit_cast<std::uint32_t>(value) & 0x7f80'0000) + 0x0080'0000;
}

#ifdef __SSE2__
constexpr std::size_t kLine = 64;
constexpr std::size_t kPage = 4096;

void stream_line(const std::byte* from, std::byte* to) {
  _mm_prefetch(reinterpret_cast<const char*>(from) + 4 * kLine, _MM_HINT_T1);
  const auto* source = reinterpret_cast<const __m128i*>(from);
  auto* target = reinterpret_cast<__m128i*>(to);
  for (std::size_t i = 0; i < kLine / sizeof(__m128i); ++i)
    _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
}
#endif

}  // namespace

bool are_finite(std::span<const float> values) {
  const std::size_t length = values.size() / kStreams;
  std::uint32_t carries = 0;
  for (std::size_t i = 0; i < length; ++i) {
    for (std::size_t stream = 0; stream < kStreams; ++stream)
      carries |= carry_of(values[stream * length + i]);
  }
  for (const float value : values.subspan(kStreams * length)) carries |= carry_of(value);
  return carries >> 31 == 0;
}

void stream_copy(std::span<const std::byte> from, std::byte* to) {
  std::size_t done = 0;
#ifdef __SSE2__
  const bool is_aligned = std::bit_cast<std::uintptr_t>(to) % kLine == 0;
  for (; is_aligned && done + kStreams * kPage <= from.size(); done += kStreams * kPage) {
    for (std::size_t line = done; line < done + kPage; line += kLine) {
      for (std::size_t at = line; at < line + kStreams * kPage; at += kPage)
        stream_line(from.data() + at, to + at);
    }
  }
#endif
  std::ranges::copy(from.subspan(done), to + done);
}

void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

}  // namespace stepwatch::guard
