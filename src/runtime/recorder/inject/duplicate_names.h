#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <functional>
#include <string_view>

/// The names of annotations that are made twice, through our interface and through MSTX. The two
/// cannot be paired: torch_npu makes its own later, on another thread, or not at all. This keeps
/// far more names than its queue can hold, and takes no lock.
namespace stepwatch::recorder::inject::duplicate_names {

using Bucket = std::array<std::atomic<std::uint64_t>, 8>;
inline constinit std::array<Bucket, 4096> buckets = {};

/// Never 0, which is an empty place.
inline std::uint64_t hash_of(std::string_view name) noexcept {
  return std::hash<std::string_view>{}(name) | std::uint64_t{1} << 63;
}

inline bool contains(std::string_view name) noexcept {
  const std::uint64_t hash = hash_of(name);
  return std::ranges::any_of(buckets[hash % buckets.size()],
                             [hash](const auto& place) { return place == hash; });
}

/// The oldest name of the bucket gives way.
inline void add(std::string_view name) noexcept {
  if (contains(name)) return;
  std::uint64_t moving = hash_of(name);
  for (auto& place : buckets[moving % buckets.size()]) moving = place.exchange(moving);
}

}  // namespace stepwatch::recorder::inject::duplicate_names
