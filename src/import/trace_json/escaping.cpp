#include "import/trace_json/escaping.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdint>
#include <optional>

#include "base/text.h"
#include "import/trace_json/framing.h"

namespace stepwatch::trace_json {
namespace {

enum class Place : std::uint8_t { kKey, kOuterMember, kInnerMember, kElement };

Place place_of_value(std::string_view open_brackets) {
  if (open_brackets.ends_with('[')) return Place::kElement;
  return open_brackets.size() == 1 ? Place::kOuterMember : Place::kInnerMember;
}

bool starts_with_key(std::string_view text) {
  constexpr std::size_t kLongestKey = 256;
  text = trim_front(text).substr(0, kLongestKey);
  const auto close = text.find('"', 1);
  return close != std::string_view::npos && trim_front(text.substr(close + 1)).starts_with(':');
}

/// Whether a quote that is followed by `rest` ends a string in this place.
bool closes_string(std::string_view rest, Place place) {
  rest = trim_front(rest);
  if (place == Place::kKey) return rest.starts_with(':');
  if (place == Place::kElement) return starts_with_any(rest, {",", "]"});
  if (rest.starts_with(',')) return starts_with_key(rest.substr(1));
  if (!rest.starts_with('}')) return false;
  rest = trim_front(rest.substr(1));
  return place == Place::kOuterMember ? rest.empty() : starts_with_any(rest, {",", "}", "]"});
}

std::optional<unsigned> unicode_escape(std::string_view text) {
  if (!text.starts_with("\\u") || text.size() < 6) return std::nullopt;
  unsigned code = 0;
  const char* end = text.data() + 6;
  return std::from_chars(text.data() + 2, end, code, 16).ptr == end ? std::optional(code)
                                                                    : std::nullopt;
}

/// The length of the valid escape at the start of `text`; 0 if the backslash is only a backslash.
std::size_t escape_length(std::string_view text, Place place) {
  if (const auto code = unicode_escape(text)) {
    if (*code < 0xD800 || *code > 0xDFFF) return 6;
    const unsigned low = unicode_escape(text.substr(6)).value_or(0);
    return *code < 0xDC00 && low >= 0xDC00 && low <= 0xDFFF ? 12 : 0;
  }
  if (text.starts_with("\\\"")) return closes_string(text.substr(2), place) ? 0 : 2;
  return text.size() > 1 && contains("\\/bfnrt", text.substr(1, 1)) ? 2 : 0;
}

/// Moves the string at the start of `text`, which is past the opening quote, to `out`.
void move_string(std::string_view& text, Place place, std::string& out) {
  out += '"';
  while (!text.empty()) {
    const char c = text.front();
    const std::size_t escape = c == '\\' ? escape_length(text, place) : 0;
    if (escape > 0) {
      out += text.substr(0, escape);
      text.remove_prefix(escape);
      continue;
    }
    text.remove_prefix(1);
    if (c == '"' && closes_string(text, place)) {
      out += '"';
      return;
    }
    if (c == '"' || c == '\\' || static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
}

}  // namespace

std::string escape_event(std::string_view event) {
  std::string out;
  std::string open_brackets;
  bool expects_key = false;
  while (!(event = trim_front(event)).empty()) {
    const char c = event.front();
    const bool lacks_quote = expects_key && c != '"' && c != '}';
    if (!lacks_quote) event.remove_prefix(1);
    if (c == '"' || lacks_quote) {
      move_string(event, expects_key ? Place::kKey : place_of_value(open_brackets), out);
      expects_key = false;
      continue;
    }
    // PyTorch has written a process group's empty description as nothing at all.
    if ((c == ',' || c == '}') && out.ends_with(':')) out += "null";
    out += c;
    if (c == '{' || c == '[') open_brackets += c;
    if ((c == '}' || c == ']') && !open_brackets.empty()) open_brackets.pop_back();
    expects_key = (c == '{' || c == ',') && open_brackets.ends_with('{');
  }
  return to_valid_utf8(out);
}

}  // namespace stepwatch::trace_json
