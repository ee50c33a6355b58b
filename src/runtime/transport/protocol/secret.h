#pragma once

#include <cstdint>
#include <tuple>

namespace stepwatch::transport {

/// What a peer must know before a worker serves it. It travels in the worker's descriptors.
struct Secret {
  std::uint64_t high = 0;
  std::uint64_t low = 0;

  /// From the kernel's generator.
  static Secret draw();

  /// It takes the same time however much of a guess is right.
  bool admits(const Secret& guess) const { return ((high ^ guess.high) | (low ^ guess.low)) == 0; }

  /// For keys of maps, not for checking a peer.
  bool operator<(const Secret& other) const {
    return std::tie(high, low) < std::tie(other.high, other.low);
  }
};

}  // namespace stepwatch::transport
