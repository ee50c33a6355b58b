#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

#include "base/numbers.h"

/// Lenient access to JSON metadata, whose writers disagree on what is a number or a string.
namespace stepwatch {

/// Discarded if it is no JSON. What nests too deep to be copied on the stack is left out.
inline nlohmann::json parse_shallow(std::string_view text) {
  constexpr int kDeepest = 32;
  return nlohmann::json::parse(
      text, [](int depth, auto, auto&) { return depth < kDeepest; }, /*allow_exceptions=*/false);
}

/// The member as text; empty if it is absent or neither a string nor a number.
inline std::string text_at(const nlohmann::json& object, const char* key) {
  const auto member = object.find(key);
  if (member == object.end()) return {};
  if (member->is_string()) return member->get<std::string>();
  return member->is_number() ? member->dump() : std::string{};
}

/// The member if it is 0, 1, 2, ..., written as 2, 2.0 or "2".
inline std::optional<std::int64_t> whole_number_at(const nlohmann::json& object, const char* key) {
  std::string text = text_at(object, key);
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  return parse_digits(text);
}

}  // namespace stepwatch
