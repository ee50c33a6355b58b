#include "base/text.h"

#include <fmt/format.h>
#include <utf8proc.h>

#include <cstdint>

namespace stepwatch {
namespace {

struct Character {
  std::string_view bytes;
  std::int32_t code = -1;  // Negative for one invalid byte.

  std::size_t width() const { return code < 0 ? 1 : utf8proc_charwidth(code); }
  bool steers_terminal() const {
    const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
    const bool layout = (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
    return control || layout;
  }
};

Character take_character(std::string_view& text) {
  std::int32_t code = static_cast<unsigned char>(text.front());
  utf8proc_ssize_t length = 1;
  if (code >= 0x80) {
    const auto* bytes = reinterpret_cast<const utf8proc_uint8_t*>(text.data());
    length = utf8proc_iterate(bytes, std::ssize(text), &code);
  }
  const Character character =
      length > 0 ? Character{text.substr(0, length), code} : Character{text.substr(0, 1)};
  text.remove_prefix(character.bytes.size());
  return character;
}

}  // namespace

std::string ascii_lowercase(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) {
    if (c >= 'A' && c <= 'Z') c = static_cast<char>(c - 'A' + 'a');
  }
  return lower;
}

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::u32string code_points(std::string_view text) {
  std::u32string codes;
  while (!text.empty()) codes += static_cast<char32_t>(take_character(text).code);
  return codes;
}

bool is_valid_utf8(std::string_view text) {
  while (!text.empty()) {
    if (take_character(text).code < 0) return false;
  }
  return true;
}

std::string to_valid_utf8(std::string_view text) {
  std::string valid;
  while (!text.empty()) {
    const Character character = take_character(text);
    valid += character.code < 0 ? "\uFFFD" : character.bytes;
  }
  return valid;
}

std::string to_printable(std::string_view text, std::string_view keep) {
  std::string printable;
  while (!text.empty()) {
    const Character character = take_character(text);
    if (!character.steers_terminal() || contains(keep, character.bytes)) {
      printable += character.bytes;
    } else if (character.bytes.size() == 1) {
      printable += fmt::format("\\x{:02x}", static_cast<unsigned char>(character.bytes.front()));
    } else {
      printable += fmt::format("\\u{:04x}", character.code);
    }
  }
  return printable;
}

std::size_t display_width(std::string_view text) {
  std::size_t width = 0;
  while (!text.empty()) width += take_character(text).width();
  return width;
}

std::string_view fitting_prefix(std::string_view text, std::size_t width) {
  std::size_t length = 0;
  for (std::string_view rest = text; !rest.empty();) {
    const Character character = take_character(rest);
    if (character.width() > width) break;
    width -= character.width();
    length += character.bytes.size();
  }
  return text.substr(0, length);
}

std::string_view fitting_suffix(std::string_view text, std::size_t width) {
  for (std::size_t left = display_width(text); left > width;) left -= take_character(text).width();
  return text;
}

}  // namespace stepwatch
