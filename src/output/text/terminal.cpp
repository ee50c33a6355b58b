#include "output/text/terminal.h"

#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch {
namespace {

constexpr std::size_t kNarrowest = 30;
constexpr std::size_t kWidest = 10'000;

std::string_view environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace

Terminal Terminal::detect(int descriptor) {
  Terminal terminal;
  terminal.is_interactive = ::isatty(descriptor) == 1 && environment("TERM") != "dumb";
  terminal.has_colour = terminal.is_interactive && environment("NO_COLOR").empty();
  winsize size{};
  if (::ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_row > 0) terminal.height = size.ws_row;
  if (const auto columns = parse_digits(environment("COLUMNS")); columns > 0) {
    terminal.width = columns.value_or(0);
  } else if (size.ws_col > 0) {
    terminal.width = size.ws_col;
  }
  terminal.width = std::clamp(terminal.width, kNarrowest, kWidest);
  return terminal;
}

Terminal Terminal::for_output(const Path& path) {
  return detect(path.empty() ? STDOUT_FILENO : -1);
}

std::string Terminal::paint(std::string_view text, Emphasis emphasis) const {
  if (!has_colour || emphasis == Emphasis::kNone) return std::string(text);
  constexpr std::array kCodes = {"0", "1", "2", "1;33", "1;31"};
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<std::size_t>(emphasis)), text);
}

std::string wrap(std::string_view text, std::size_t width) {
  std::string lines;
  while (!text.empty()) {
    std::size_t length = fitting_prefix(text, width).size();
    if (length < text.size()) {
      const std::size_t space = text.substr(0, length + 1).rfind(' ');
      if (space != std::string_view::npos && space > 0) length = space;
    }
    lines.append(text.substr(0, length)).push_back('\n');
    text.remove_prefix(length);
    if (text.starts_with(' ')) text.remove_prefix(1);
  }
  return lines;
}

std::string abbreviate(std::string_view text, std::size_t width) {
  constexpr std::string_view kGap = "...";
  if (display_width(text) <= width) return std::string(text);
  const std::size_t room = width - std::min(width, kGap.size());
  const std::string_view end = fitting_suffix(text, room / 3);
  return fmt::format("{}{}{}", fitting_prefix(text, room - display_width(end)), kGap, end);
}

}  // namespace stepwatch
