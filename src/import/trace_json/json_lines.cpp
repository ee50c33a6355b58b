#include "import/trace_json/json_lines.h"

#include <algorithm>
#include <utility>

#include "base/text.h"
#include "import/trace_json/framing.h"

namespace stepwatch::trace_json {
namespace {

constexpr std::size_t kUsualLine = std::size_t{16} << 10;
/// A longer line is passed on in pieces.
constexpr std::size_t kLongestLine = std::size_t{4} << 20;
constexpr std::size_t kMostOtherLines = 16;

bool is_event(std::string_view object) { return contains(object, R"("ph")"); }

/// Whether the text begins with whole objects, one to a line, of which an early one is an event.
bool begins_with_lines(std::string_view text) {
  while ((text = trim_front(text)).starts_with('{')) {
    const std::string_view line = trim_back(text.substr(0, text.find('\n')));
    if (contains(line, R"("traceEvents")") || !contains(line, "}")) return false;
    ValueScanner scanner;
    const std::string_view rest = line.substr(scanner.feed(line));
    if (scanner.state() != ValueScanner::State::kFinished || !is_any_of(rest, {"", ","}))
      return false;
    if (is_event(line)) return true;
    text.remove_prefix(line.size());
  }
  return false;
}

/// Enough of the start to hold an event after a header, unless the text is plainly one document.
std::string_view peek_lines(TextBuffer& buffer) {
  const std::string_view text = buffer.peek(kUsualLine);
  const bool is_enough = contains(text, R"("traceEvents")") || std::ranges::count(text, '\n') > 2 ||
                         !trim_front(text).starts_with('{');
  return is_enough ? text : buffer.peek(kLongestLine);
}

}  // namespace

LinesAsList::LinesAsList(ByteStream& text)
    : text_(&text),
      buffer_(text, kUsualLine),
      has_lines_(begins_with_lines(peek_lines(buffer_))),
      converted_(has_lines_ ? "[" : buffer_.text()) {}

bool LinesAsList::holds_event(std::string_view line) {
  const bool is_other = line.starts_with('{') && line.ends_with('}') && !is_event(line) &&
                        !contains(line, R"("ts")") && other_lines_.size() < kMostOtherLines;
  if (is_other) other_lines_.emplace_back(line);
  return !is_other && !line.empty();
}

bool LinesAsList::convert_line() {
  std::string_view text = buffer_.text();
  while (!contains(text, "\n") && text.size() < kLongestLine && buffer_.grow())
    text = buffer_.text();
  text = buffer_.text();
  if (text.empty()) return false;
  const std::size_t end = text.find('\n');
  buffer_.consume(end == std::string_view::npos ? text.size() : end + 1);
  if (end == std::string_view::npos && text.size() >= kLongestLine) {
    converted_ += text;
    is_in_line_ = true;
    return true;
  }
  std::string_view line = trim_back(text.substr(0, end));
  if (line.ends_with(',')) line.remove_suffix(1);
  if (!std::exchange(is_in_line_, false) && !holds_event(line)) return true;
  converted_ += line;
  // A last line that is cut off must still look so.
  if (end != std::string_view::npos) converted_ += ',';
  return true;
}

std::size_t LinesAsList::read(std::span<char> buffer) {
  while (has_lines_ && converted_.size() < buffer.size() && convert_line()) {
  }
  const std::size_t length = converted_.copy(buffer.data(), buffer.size());
  converted_.erase(0, length);
  return has_lines_ || length == buffer.size() ? length
                                               : length + text_->read(buffer.subspan(length));
}

}  // namespace stepwatch::trace_json
