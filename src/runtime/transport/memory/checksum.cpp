#include "runtime/transport/memory/checksum.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace stepwatch::transport {

std::uint64_t checksum(std::span<const std::byte> bytes, std::uint64_t seed) {
  return XXH3_64bits_withSeed(bytes.data(), bytes.size(), seed);
}

}  // namespace stepwatch::transport
