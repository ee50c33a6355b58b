#pragma once

#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <string_view>

#include "format/recording.h"

namespace stepwatch::recorder {

/// Remembers which names the current chunk has defined. Each chunk defines its own, so that it
/// can be read, and dropped, without any other, and so that threads share nothing.
class LabelCache {
 public:
  /// A name of up to 16 bytes is all in here, and is compared without a loop.
  struct Key {
    std::uint64_t head = 0;
    std::uint64_t tail = 0;
    std::uint32_t size_and_domain = 0;

    friend bool operator==(const Key&, const Key&) = default;
  };

  struct Entry {
    Key key;
    /// The name's copy in the chunk; null in an empty entry.
    const char* text = nullptr;
  };

  struct Lookup {
    /// If the label is not known, the slot to define it in.
    std::uint32_t slot;
    bool is_known;
  };

  [[gnu::always_inline]] static Key key_of(std::uint32_t domain, std::string_view name) noexcept {
    const char* text = name.data();
    const std::size_t size = name.size();
    Key key{.size_and_domain = static_cast<std::uint32_t>(size << 16) | domain};
    if (size >= 8) {
      key.head = load<std::uint64_t>(text);
      key.tail = load<std::uint64_t>(text + size - 8);
    } else if (size >= 4) {
      key.head = load<std::uint32_t>(text);
      key.tail = load<std::uint32_t>(text + size - 4);
    } else if (size > 0) {
      key.head = load<std::uint8_t>(text) << 8 | load<std::uint8_t>(text + size / 2);
      key.tail = load<std::uint8_t>(text + size - 1);
    }
    return key;
  }

  /// It calls nothing, not even memcmp, so that the hot path needs no stack frame.
  /// With `Quick` it only looks where a short name most likely is, and a miss means nothing.
  template <bool Quick = false>
  [[gnu::always_inline]] Lookup find(std::uint32_t domain, std::string_view name) const noexcept {
    constexpr std::uint64_t kOdd = 0x9e3779b97f4a7c15;
    if (Quick && name.size() > 16) return {0, false};
    const Key key = key_of(domain, name);
    std::uint64_t hash = (key.head + std::rotl(key.tail, 29) + key.size_and_domain) * kOdd;
    for (std::size_t at = 8; at + 8 < name.size(); at += 8) {
      hash = (std::rotl(hash, 29) ^ load<std::uint64_t>(name.data() + at)) * kOdd;
    }
    const auto home = static_cast<std::uint32_t>(hash >> (64 - recording::kOperandBits));
    if (Quick) return {home, entries_[home].key == key};
#pragma GCC unroll 1
    for (std::uint32_t probe = 0; probe < kProbes; ++probe) {
      const Entry& entry = entries_[home ^ probe];
      if (entry.text == nullptr) return {home ^ probe, false};
      if (entry.key == key && has_same_middle(entry.text, name)) return {home ^ probe, true};
    }
    return {home, false};
  }

  Entry& operator[](std::uint32_t slot) noexcept { return entries_[slot]; }
  void clear() noexcept { entries_.fill({}); }

 private:
  static constexpr std::uint32_t kProbes = 8;

  template <class T>
  static std::uint64_t load(const char* text) noexcept {
    T value;
    std::memcpy(&value, text, sizeof value);
    return value;
  }

  static bool has_same_middle(const char* text, std::string_view name) noexcept {
    for (std::size_t at = 8; at + 8 < name.size(); at += 8) {
      if (load<std::uint64_t>(text + at) != load<std::uint64_t>(name.data() + at)) return false;
    }
    return true;
  }

  std::array<Entry, recording::kOperands> entries_;
};

}  // namespace stepwatch::recorder
