#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <variant>
#include <vector>

/// Values as bytes, for messages between processes. A struct takes part by listing its members:
///   static auto fields(auto& self) { return std::tie(self.first, self.second); }
namespace stepwatch::wire {

static_assert(std::endian::native == std::endian::little);

template <class T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;
template <class T>
concept Struct = requires(T& value) { T::fields(value); };

class Writer {
 public:
  void put(Scalar auto value) { bytes_.append(reinterpret_cast<char*>(&value), sizeof value); }
  void put(const std::string& text) {
    put(static_cast<std::uint32_t>(text.size()));
    bytes_ += text;
  }
  template <class T>
  void put(const std::vector<T>& list) {
    put(static_cast<std::uint32_t>(list.size()));
    for (const T& item : list) put(item);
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
  template <Struct T>
  void put(const T& value) {
    std::apply([&](const auto&... field) { (put(field), ...); }, T::fields(value));
  }

  std::string take() { return std::move(bytes_); }

 private:
  std::string bytes_;
};

/// Each `get` is false if the bytes do not hold such a value.
class Reader {
 public:
  explicit Reader(std::string_view bytes) : rest_(bytes) {}

  bool get(Scalar auto& value) {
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
  template <class T>
  bool get(std::vector<T>& list) {
    std::uint32_t count = 0;
    if (!get(count)) return false;
    while (list.size() < count) {
      if (!get(list.emplace_back())) return false;
    }
    return true;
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
  template <Struct T>
  bool get(T& value) {
    return std::apply([&](auto&... field) { return (get(field) && ...); }, T::fields(value));
  }

  bool is_at_end() const { return rest_.empty(); }

 private:
  std::string_view rest_;
};

std::string encode(const auto& value) {
  Writer writer;
  writer.put(value);
  return writer.take();
}

/// Empty unless `bytes` are exactly one T.
template <class T>
std::optional<T> decode(std::string_view bytes) {
  Reader reader(bytes);
  T value{};
  if (!reader.get(value) || !reader.is_at_end()) return std::nullopt;
  return value;
}

}  // namespace stepwatch::wire
