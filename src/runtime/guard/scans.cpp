#include "runtime/guard/scans.h"

#include <algorithm>
#include <bit>
#include <cstdint>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace stepwatch::guard {

bool are_finite(std::span<const float> values) {
  // Only an exponent of all ones carries into the sign. Without a branch, this is vectorised.
  constexpr std::uint32_t kExponent = 0x7f80'0000;
  constexpr std::uint32_t kOne = 0x0080'0000;
  std::uint32_t carries = 0;
  for (const float value : values)
    carries |= (std::bit_cast<std::uint32_t>(value) & kExponent) + kOne;
  return carries >> 31 == 0;
}

void stream_copy(std::span<const std::byte> from, std::byte* to) {
  std::size_t done = 0;
#ifdef __SSE2__
  constexpr std::size_t kLine = 64;
  if (std::bit_cast<std::uintptr_t>(to) % kLine == 0) {
    for (; done + kLine <= from.size(); done += kLine) {
      const auto* source = reinterpret_cast<const __m128i*>(from.data() + done);
      auto* target = reinterpret_cast<__m128i*>(to + done);
      for (std::size_t i = 0; i < kLine / sizeof(__m128i); ++i)
        _mm_stream_si128(target + i, _mm_loadu_si128(source + i));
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
