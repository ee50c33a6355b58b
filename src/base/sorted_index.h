#pragma once

#include <algorithm>
#include <ranges>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

namespace stepwatch {

/// The build side of a join, without a hash table's memory: add everything, seal, then look up.
/// Even looking up is for one thread at a time.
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
    const auto first = entries_.begin() + static_cast<std::ptrdiff_t>(lower_bound(key));
    const auto differs = [&](const Entry& entry) { return entry.key != key; };
    return {first, std::find_if(first, entries_.end(), differs)};
  }

  /// The first value with this key, or null.
  const Value* find(const Key& key) const { return find_in(entries_, key); }
  Value* find(const Key& key) { return find_in(entries_, key); }

  std::span<const Entry> entries() const { return entries_; }
  std::size_t size() const { return entries_.size(); }

 private:
  auto* find_in(auto& entries, const Key& key) const {
    const std::size_t at = lower_bound(key);
    return at < entries.size() && entries[at].key == key ? &entries[at].value : nullptr;
  }

  bool is_lower_bound(std::size_t at, const Key& key) const {
    return at <= size() && (at == 0 || entries_[at - 1].key < key) &&
           (at == size() || !(entries_[at].key < key));
  }

  // Ids usually count up without gaps, or are looked up in order, and then need no search.
  std::size_t lower_bound(const Key& key) const {
    if (entries_.empty()) return 0;
    if constexpr (std::is_integral_v<Key>) {
      const auto offset =
          static_cast<std::size_t>(key) - static_cast<std::size_t>(entries_.front().key);
      if (is_lower_bound(offset, key)) return offset;
    }
    if (is_lower_bound(last_, key)) return last_;
    if (is_lower_bound(last_ + 1, key)) return ++last_;
    return last_ = std::ranges::lower_bound(entries_, key, {}, &Entry::key) - entries_.begin();
  }

  std::vector<Entry> entries_;
  mutable std::size_t last_ = 0;
};

}  // namespace stepwatch
