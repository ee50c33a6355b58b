#include "commands/watch/display.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "base/text.h"
#include "output/console.h"
#include "output/json.h"

namespace stepwatch::commands {
namespace {

constexpr std::string_view kEraseRestOfLine = "\x1b[K";
constexpr std::string_view kEraseBelow = "\x1b[J";

void put_out(std::string_view text) {
  write_text({}, [&](TextSink& sink) { sink.write(text); });
}

}  // namespace

std::string to_json_line(const Alert& alert) {
  return collect_text([&](TextSink& sink) { write_json_lines(alerts_table({&alert, 1}), sink); });
}

Display::Display(bool is_json)
    : is_json_(is_json), is_live_(!is_json && Terminal::for_output({}).is_interactive) {}

std::string Display::way_back() const {
  if (view_.empty()) return "";
  // A terminal that has become narrower has wrapped the lines anew.
  const std::size_t width = Terminal::for_output({}).width;
  std::size_t rows = 0;
  for (const std::size_t length : line_lengths_)
    rows += std::max<std::size_t>(1, (length + width - 1) / width);
  return fmt::format("\r\x1b[{}A", rows);
}

void Display::erase_view() {
  if (!view_.empty()) put_out(way_back().append(kEraseBelow));
  view_.clear();
}

void Display::show(const Alert& alert) {
  erase_view();
  put_out(is_json_ ? to_json_line(alert) : render_alert(alert, Terminal::for_output({})));
}

void Display::show(const Outlook& outlook) {
  if (!is_live_) return;
  Terminal terminal = Terminal::for_output({});
  std::string view = render_outlook(outlook, terminal);
  if (view == view_) return;
  // Writing over the old lines does not flicker, as erasing them first would.
  std::string text = way_back();
  for (const char letter : view) {
    if (letter == '\n') text += kEraseRestOfLine;
    text += letter;
  }
  put_out(text.append(kEraseBelow));
  view_ = std::move(view);
  terminal.has_colour = false;
  line_lengths_.clear();
  std::istringstream plain(render_outlook(outlook, terminal));
  for (std::string line; std::getline(plain, line);) line_lengths_.push_back(display_width(line));
}

void Display::note(std::string_view text) {
  erase_view();
  print_note(text);
}

}  // namespace stepwatch::commands
