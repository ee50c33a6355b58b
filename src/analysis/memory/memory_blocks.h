#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "analysis/memory/memory_report.h"
#include "model/profile.h"

namespace stepwatch {

/// A device, or none for the host, and a domain.
using PoolKey = std::pair<std::optional<std::int64_t>, NameId>;

/// Knows what is registered, and so by how much each memory event changes a pool.
class MemoryBlocks {
 public:
  /// `block` was registered, and `now` changes its size by `bytes`.
  using OnChange =
      std::function<void(const MemoryEvent& block, const MemoryEvent& now, Bytes bytes)>;
  using OnUnreleased = std::function<void(const MemoryEvent& block)>;

  struct Mistakes {
    std::int64_t double_releases = 0;
    std::int64_t unknown_releases = 0;
    std::int64_t double_registrations = 0;
  };

  /// Only with `on_unreleased` does it remember each address that was ever released, which tells a
  /// second release from an unknown one.
  explicit MemoryBlocks(OnChange on_change, OnUnreleased on_unreleased = {})
      : on_change_(std::move(on_change)), on_unreleased_(std::move(on_unreleased)) {}

  void add(const MemoryEvent& event);
  const Mistakes& mistakes() const { return mistakes_; }

 private:
  /// By process, then whether it is a heap, domain and address.
  using Key = std::tuple<std::uint32_t, bool, NameId, std::uint64_t>;

  static Key key_of(const MemoryEvent& event) {
    return {event.process, event.is_heap, event.domain, event.address};
  }

  void add_block(const MemoryEvent& event);
  void release(const MemoryEvent& event);
  void set_usage(const MemoryEvent& event);
  void end_process(const MemoryEvent& event);

  OnChange on_change_;
  OnUnreleased on_unreleased_;
  std::map<Key, std::vector<MemoryEvent>> blocks_;
  std::map<std::tuple<std::uint32_t, PoolKey, bool>, MemoryEvent> usages_;
  Mistakes mistakes_;
};

}  // namespace stepwatch
