#include "import/operators/shapes.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <charconv>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch {

Shapes parse_shapes(std::string_view text) {
  Shapes shapes;
  Shape shape;
  bool is_open = !contains(text, "[");
  for (const char* at = text.begin(); at != text.end();) {
    if (is_digit(*at)) {
      const auto [end, error] = std::from_chars(at, text.end(), shape.emplace_back());
      if (error != std::errc{}) return {};
      // A script that saved the trace again may have added ".0".
      at = std::string_view(end, text.end()).starts_with(".0") ? end + 2 : end;
      continue;
    }
    const char mark = *at++;
    if (!contains("[];, \"\t\r\n", {&mark, 1})) return {};
    if (mark == ';' || (mark == ']' && is_open)) shapes.push_back(std::exchange(shape, {}));
    if (mark == '[' || mark == ']') is_open = mark == '[';
  }
  if (!shape.empty()) shapes.push_back(std::move(shape));
  return shapes;
}

std::string format_shapes(std::span<const Shape> shapes) {
  constexpr std::size_t kMostShown = 32;
  std::vector<std::string> texts;
  for (const Shape& shape : shapes) {
    if (!shape.empty() && texts.size() < kMostShown)
      texts.push_back(fmt::format("[{}]", fmt::join(shape, ", ")));
  }
  return texts.empty() ? "" : fmt::format("[{}]", fmt::join(texts, ", "));
}

}  // namespace stepwatch
