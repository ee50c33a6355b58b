#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

#include "base/members.h"

/// Values as bytes, for messages between processes. A plain struct goes member by member. A class
/// with private members, or a struct of which only a part is to go, lists them:
///   static auto fields(auto& self) { return std::tie(self.first, self.second); }
/// One that is no list of members has `void encode(Writer&) const` and `bool decode(Reader&)`.
namespace stepwatch::wire {

static_assert(std::endian::native == std::endian::little);

class Writer;

template <class T>
concept Scalar = std::is_arithmetic_v<T> || std::is_enum_v<T>;
template <class T>
concept ListsFields = requires(T& value) { T::fields(value); };
template <class T>
concept EncodesItself = requires(const T& value, Writer& writer) { value.encode(writer); };
template <class T>
concept TupleLike = requires { sizeof(std::tuple_size<T>); };
template <class T>
concept Struct = !EncodesItself<T> && (ListsFields<T> || TupleLike<T> || PlainStruct<T>);

template <class T>
auto fields_of(T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (ListsFields<Plain>) {
    return Plain::fields(value);
  } else if constexpr (TupleLike<Plain>) {
    return std::apply([](auto&... items) { return std::tie(items...); }, value);
  } else {
    return tie_members(value);
  }
}

/// Short ones take a byte for each seven bits that they need, with the sign in the lowest.
enum class Integers : std::uint8_t { kFixed, kShort };

class Writer {
 public:
  explicit Writer(Integers integers = Integers::kFixed) : integers_(integers) {}

  template <Scalar T>
  void put(T value) {
    if (sizeof value == 1 || std::is_floating_point_v<T> || integers_ == Integers::kFixed) {
      bytes_.append(reinterpret_cast<char*>(&value), sizeof value);
      return;
    }
    const auto whole = static_cast<std::int64_t>(value);
    std::uint64_t rest =
        static_cast<std::uint64_t>(whole) << 1 ^ static_cast<std::uint64_t>(whole >> 63);
    for (; rest >= 0x80; rest >>= 7) bytes_ += static_cast<char>(rest | 0x80);
    bytes_ += static_cast<char>(rest);
  }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  void put(const std::filesystem::path& path) { put(path.native()); }
  template <class T>
  void put(const std::vector<T>& list) {
    put_all(list);
  }
  template <class T>
  void put(const std::set<T>& set) {
    put_all(set);
  }
  template <class Key, class Value>
  void put(const std::map<Key, Value>& map) {
    put_all(map);
  }
  template <class T>
  void put(const std::optional<T>& value) {
    put(value.has_value());
    if (value) put(*value);
  }
  template <class... Types>
  void put(const std::variant<Types...>& choice) {
    put(static_cast<std::uint8_t>(choice.index()));
    std::visit([&](const auto& value) { put(value); }, choice);
  }
  template <EncodesItself T>
  void put(const T& value) {
    value.encode(*this);
  }
  template <Struct T>
  void put(const T& value) {
    std::apply([&](const auto&... field) { (put(field), ...); }, fields_of(value));
  }

  std::string take() { return std::move(bytes_); }

 private:
  void put_all(const auto& items) {
    put(static_cast<std::uint32_t>(items.size()));
    for (const auto& item : items) put(item);
  }

  Integers integers_;
  std::string bytes_;
};

/// Each `get` is false if the bytes do not hold such a value.
class Reader {
 public:
  explicit Reader(std::string_view bytes, Integers integers = Integers::kFixed)
      : integers_(integers), rest_(bytes) {}

  template <Scalar T>
  bool get(T& value) {
    if constexpr (sizeof value > 1 && !std::is_floating_point_v<T>) {
      if (integers_ == Integers::kShort) return get_short(value);
    }
    if (rest_.size() < sizeof value) return false;
    rest_.copy(reinterpret_cast<char*>(&value), sizeof value);
    rest_.remove_prefix(sizeof value);
    return true;
  }
  bool get(bool& value) {
    std::uint8_t byte = 0;
    if (!get(byte) || byte > 1) return false;
    value = byte == 1;
    return true;
  }
  bool get(std::string& text) {
    std::uint32_t size = 0;
    if (!get(size) || size > rest_.size()) return false;
    text = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return true;
  }
  bool get(std::filesystem::path& path) {
    std::string text;
    const bool is_there = get(text);
    path = std::move(text);
    return is_there;
  }
  template <class T>
  bool get(std::vector<T>& list) {
    return get_all<T>(list);
  }
  template <class T>
  bool get(std::set<T>& set) {
    return get_all<T>(set);
  }
  template <class Key, class Value>
  bool get(std::map<Key, Value>& map) {
    return get_all<std::pair<Key, Value>>(map);
  }
  template <class T>
  bool get(std::optional<T>& value) {
    bool is_there = false;
    return get(is_there) && (!is_there || get(value.emplace(T{})));
  }
  template <class... Types>
  bool get(std::variant<Types...>& choice) {
    std::uint8_t wanted = 0;
    std::uint8_t index = 0;
    return get(wanted) && ((index++ == wanted && get(choice.template emplace<Types>())) || ...);
  }
  template <EncodesItself T>
  bool get(T& value) {
    return value.decode(*this);
  }
  template <Struct T>
  bool get(T& value) {
    return std::apply([&](auto&... field) { return (get(field) && ...); }, fields_of(value));
  }

  bool is_at_end() const { return rest_.empty(); }

 private:
  template <class T>
  bool get_short(T& value) {
    std::uint64_t bits = 0;
    for (int shift = 0; shift < 64 && !rest_.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(rest_.front());
      rest_.remove_prefix(1);
      bits |= std::uint64_t{byte & 0x7FU} << shift;
      if (byte >= 0x80) continue;
      const auto whole = static_cast<std::int64_t>(bits >> 1 ^ -(bits & 1));
      value = static_cast<T>(whole);
      return static_cast<std::int64_t>(value) == whole;
    }
    return false;
  }

  template <class Item>
  bool get_all(auto& items) {
    std::uint32_t count = 0;
    if (!get(count) || count > rest_.size()) return false;
    // Room for no more than a few times the bytes that are left, whatever the count claims.
    if constexpr (requires { items.reserve(0); })
      items.reserve(std::min<std::size_t>(count, 16 * rest_.size() / sizeof(Item)));
    for (; count > 0; --count) {
      Item item{};
      if (!get(item)) return false;
      items.insert(items.end(), std::move(item));
    }
    return true;
  }

  Integers integers_;
  std::string_view rest_;
};

std::string encode(const auto& value, Integers integers = Integers::kFixed) {
  Writer writer(integers);
  writer.put(value);
  return writer.take();
}

/// Empty unless `bytes` are exactly one T.
template <class T>
std::optional<T> decode(std::string_view bytes, Integers integers = Integers::kFixed) {
  Reader reader(bytes, integers);
  T value{};
  if (!reader.get(value) || !reader.is_at_end()) return std::nullopt;
  return value;
}

}  // namespace stepwatch::wire
