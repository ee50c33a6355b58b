#pragma once

#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

namespace stepwatch {

/// A string in a StringPool. Ids count from 0 and mean nothing in another pool.
enum class NameId : std::uint32_t {};

constexpr std::size_t index_of(NameId id) { return static_cast<std::size_t>(id); }

/// Stores each distinct string once. Views stay valid while the pool lives, even if it moves.
class StringPool {
 public:
  StringPool() = default;
  // NOLINTNEXTLINE(performance-noexcept-move-constructor): moving a deque allocates.
  StringPool(StringPool&&) = default;
  StringPool& operator=(StringPool&&) = default;
  StringPool(const StringPool&) = delete;
  StringPool& operator=(const StringPool&) = delete;
  ~StringPool() = default;

  NameId intern(std::string_view text) {
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    const auto id = static_cast<NameId>(strings_.size());
    ids_.emplace(strings_.emplace_back(text), id);
    return id;
  }

  std::string_view operator[](NameId id) const { return strings_[index_of(id)]; }
  std::size_t size() const { return strings_.size(); }

  // For wire.h.
  void encode(auto& writer) const { writer.put(std::vector(strings_.begin(), strings_.end())); }
  bool decode(auto& reader) {
    std::vector<std::string> texts;
    if (!reader.get(texts)) return false;
    for (const std::string& text : texts) intern(text);
    return size() == texts.size();
  }

 private:
  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, NameId> ids_;
};

}  // namespace stepwatch
