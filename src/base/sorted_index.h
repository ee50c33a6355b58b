#pragma once

#include <algorithm>
#include <ranges>
#include <span>
#include <utility>
#include <vector>

namespace stepwatch {

/// The build side of a join, without a hash table's memory: add everything, seal, then look up.
template <class Key, class Value>
class SortedIndex {
 public:
  struct Entry {
    Key key;
    Value value;
  };

  void add(Key key, Value value) { entries_.push_back({std::move(key), std::move(value)}); }

  /// Entries with equal keys keep the order in which they were added.
  void seal() {
    if (std::ranges::is_sorted(entries_, {}, &Entry::key)) return;
    std::ranges::stable_sort(entries_, {}, &Entry::key);
  }

  std::span<const Entry> all(const Key& key) const {
    const auto first = std::ranges::lower_bound(entries_, key, {}, &Entry::key);
    const auto differs = [&](const Entry& entry) { return entry.key != key; };
    return {first, std::find_if(first, entries_.end(), differs)};
  }

  /// The first value with this key, or null.
  const Value* find(const Key& key) const { return find_in(entries_, key); }
  Value* find(const Key& key) { return find_in(entries_, key); }

  bool empty() const { return entries_.empty(); }

 private:
  static auto* find_in(auto& entries, const Key& key) {
    const auto found = std::ranges::lower_bound(entries, key, {}, &Entry::key);
    return found != entries.end() && found->key == key ? &found->value : nullptr;
  }

  std::vector<Entry> entries_;
};

}  // namespace stepwatch
