#include "import/trace_json/framing.h"

#include "base/text.h"

namespace stepwatch::trace_json {
namespace {

using State = ValueScanner::State;
constexpr auto kNowhere = std::string_view::npos;

constexpr bool is_delimiter(char c) { return c == ',' || c == ':' || c == '}' || c == ']'; }

bool starts_with_event_key(std::string_view object) {
  return starts_with_any(trim_front(object.substr(1)),
                         {R"("ph")", R"("name")", R"("cat")", R"("args")", R"("ts")", R"("dur")",
                          R"("pid")", R"("tid")", R"("id")", R"("bp")", R"("s")"});
}

/// Whether `rest` is what follows the last member of a document: nothing, padding or another.
bool is_past_document(std::string_view rest) {
  rest = trim_front(rest);
  return rest.empty() || rest.front() == '\0' || starts_with_any(rest, {"\x1A", "{", "["});
}

/// Whether `rest` holds the remaining members of the document, and nothing after them.
bool is_trailer(std::string_view rest) {
  ValueScanner scanner;
  scanner.feed("{");
  const std::size_t length = scanner.feed(rest);
  return scanner.state() == State::kFinished && is_past_document(rest.substr(length));
}

}  // namespace

std::size_t ValueScanner::feed(std::string_view text) {
  for (std::size_t i = 0; i < text.size(); ++i) {
    // A value outside brackets is known to be over only from what comes after it.
    if (depth_ == 0 && !in_string_ && is_delimiter(text[i])) {
      state_ = State::kFinished;
      return i;
    }
    state_ = in_string_ ? take_in_string(text[i]) : take_outside_string(text[i]);
    if (state_ != State::kUnfinished) return state_ == State::kFinished ? i + 1 : i;
  }
  return text.size();
}

State ValueScanner::take_in_string(char c) {
  if (is_escaped_) {
    is_escaped_ = false;
  } else if (c == '\\') {
    is_escaped_ = true;
  } else if (c == '"') {
    in_string_ = false;
    after_string_ = true;
  }
  return State::kUnfinished;
}

State ValueScanner::take_outside_string(char c) {
  if (is_space(c)) return State::kUnfinished;
  if (after_string_ && !is_delimiter(c)) return State::kDamaged;
  after_string_ = false;
  in_string_ = c == '"';
  if (c == '{' || c == '[') return ++depth_ > kMaxDepth ? State::kTooDeep : State::kUnfinished;
  if (c == '}' || c == ']') return --depth_ == 0 ? State::kFinished : State::kUnfinished;
  return State::kUnfinished;
}

std::size_t guess_batch_length(std::string_view text) {
  for (auto open = text.rfind('{'); open != kNowhere; open = text.rfind('{')) {
    text = trim_back(text.substr(0, open));
    if (!text.ends_with(',')) continue;
    text = trim_back(text.substr(0, text.size() - 1));
    if (text.ends_with('}')) return text.size();
  }
  return 0;
}

std::optional<std::size_t> find_next_event(std::string_view text, bool is_all) {
  for (auto open = text.find('{', 1); open != kNowhere; open = text.find('{', open + 1)) {
    if (!trim_back(text.substr(0, open)).ends_with(',')) continue;
    ValueScanner scanner;
    const std::string_view object = text.substr(open, scanner.feed(text.substr(open)));
    if (scanner.state() == State::kUnfinished && !is_all) return std::nullopt;
    // A sound object without a phase is part of the damaged event's arguments.
    if (contains(object, R"("ph")")) return open;
    if (scanner.state() != State::kFinished && starts_with_event_key(object)) return open;
    if (scanner.state() == State::kTooDeep) return open;
  }
  return std::nullopt;
}

bool ends_events(std::string_view rest, bool is_bare) {
  rest = trim_front(rest);
  if (is_bare || rest.empty()) return is_past_document(rest);
  if (rest.front() == '}') return is_past_document(rest.substr(1));
  return rest.front() == ',' && starts_with_any(trim_front(rest.substr(1)), {"\"", "}"});
}

std::optional<std::size_t> find_end_of_events(std::string_view text, bool is_bare) {
  ValueScanner last_event;
  last_event.feed(text);
  if (last_event.state() == State::kUnfinished) return std::nullopt;  // Sound, but cut short.
  int tries_left = 100;  // Each try can scan the whole text.
  for (auto close = text.find(']'); close != kNowhere; close = text.find(']', close + 1)) {
    const std::string_view rest = text.substr(close + 1);
    if (!trim_back(text.substr(0, close)).ends_with('}') || !ends_events(rest, is_bare)) continue;
    if (is_bare || is_trailer(rest)) return close;
    if (--tries_left == 0) break;
  }
  return std::nullopt;
}

}  // namespace stepwatch::trace_json
