#include "import/trace_json/trace_stream.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/text.h"
#include "format/timeline.h"
#include "import/trace_json/batch_parser.h"
#include "import/trace_json/batch_relay.h"
#include "import/trace_json/escaping.h"
#include "import/trace_json/framing.h"
#include "import/trace_json/json_lines.h"
#include "import/trace_json/text_buffer.h"

namespace stepwatch::trace_json {
namespace {

using Ending = StreamResult::Ending;
using State = ValueScanner::State;

constexpr std::string_view kEventsKey = "traceEvents";
constexpr std::array<std::string_view, 5> kWantedKeys = {
    kEventsKey, "distributedInfo", "baseTimeNanoseconds", "host_name", timeline::kHeaderKey};
constexpr std::size_t kLookahead = 4096;
/// A few megabytes of gzip data can hold hours of white space.
constexpr std::size_t kMostBytesWithoutEvent = std::size_t{1} << 30;

/// Thrown to leave the document from any depth.
struct EarlyEnd : std::exception {
  EarlyEnd(Ending how, std::string why) : ending(how), cause(std::move(why)) {}
  Ending ending;
  std::string cause;
};

class DocumentReader {
 public:
  DocumentReader(ByteStream& stream, std::size_t chunk_bytes, TraceVisitor& visitor,
                 Warnings& warnings, bool has_spare_thread)
      : buffer_(stream, chunk_bytes),
        visitor_(&visitor),
        warnings_(&warnings),
        chunk_bytes_(chunk_bytes),
        batch_bytes_(chunk_bytes) {
    if (has_spare_thread)
      relay_.emplace(buffer_, chunk_bytes,
                     [&](const TraceEvent& event) { visitor.on_event(event); });
  }

  void read() {
    const auto first = next_character();
    if (!first) throw EarlyEnd(Ending::kBroken, "the file is empty");
    if (first != '{' && first != '[') {
      if (is_scalar_document()) return;
      throw EarlyEnd(Ending::kBroken, "not JSON");
    }
    buffer_.consume(1);
    if (first == '{') {
      read_members();
    } else if (next_character().value_or('{') == '{') {
      read_events(/*is_bare=*/true);
    } else {
      return;
    }
    is_trace_ &= has_events_;
    if (is_trace_) check_nothing_follows();
  }

  bool is_trace() const { return is_trace_; }

 private:
  std::size_t parse(std::string_view events) {
    parser_.load(events);
    return parser_.parse([this](const TraceEvent& event) { on_event(event); });
  }

  void on_event(const TraceEvent& event) {
    last_event_at_ = buffer_.offset();
    is_trace_ |= event.phase.is_present;
    constexpr int kPatience = 100;
    if (!is_trace_ && ++foreign_objects_ == kPatience) throw EarlyEnd(Ending::kComplete, "");
    visitor_->on_event(event);
  }

  std::string here() const { return fmt::format("at byte {}", buffer_.offset()); }

  [[noreturn]] static void cut_short() {
    throw EarlyEnd(Ending::kBroken, "the text ends before the trace does");
  }

  void check_limits(std::size_t length, State state = State::kUnfinished) const {
    if (state == State::kTooDeep) {
      throw EarlyEnd(
          Ending::kMalformed,
          fmt::format("nesting deeper than the limit of {} levels {}", kMaxDepth, here()));
    }
    if (length > kMaxEventBytes) {
      throw EarlyEnd(Ending::kMalformed, fmt::format("an event larger than the limit of {} MiB {}",
                                                     kMaxEventBytes >> 20, here()));
    }
  }

  void check_progress() const {
    if (buffer_.offset() - last_event_at_ <= kMostBytesWithoutEvent) return;
    throw EarlyEnd(Ending::kMalformed,
                   fmt::format("no event within the limit of {} GiB after byte {}",
                               kMostBytesWithoutEvent >> 30, last_event_at_));
  }

  /// Skips white space and shows what follows it.
  std::optional<char> next_character() {
    while (!buffer_.peek(1).empty()) {
      check_progress();
      buffer_.consume(buffer_.text().size() - trim_front(buffer_.text()).size());
      if (!buffer_.text().empty()) return buffer_.text().front();
    }
    return std::nullopt;
  }

  /// The value at the start of the buffer, left there; empty if it is damaged or unfinished.
  std::optional<std::string_view> scan_value() {
    ValueScanner scanner;
    std::size_t length = 0;
    do {
      length += scanner.feed(buffer_.text().substr(length, kMaxEventBytes + 1 - length));
      check_limits(length, scanner.state());
    } while (scanner.state() == State::kUnfinished && buffer_.grow());
    if (scanner.state() != State::kFinished) return std::nullopt;
    return buffer_.text().substr(0, length);
  }

  /// Consumes a value of any size. False if it is damaged.
  bool skip_value() {
    ValueScanner scanner;
    while (scanner.state() == State::kUnfinished) {
      check_progress();
      if (buffer_.peek(1).empty()) cut_short();
      buffer_.consume(scanner.feed(buffer_.text()));
    }
    check_limits(0, scanner.state());
    return scanner.state() == State::kFinished;
  }

  bool is_scalar_document() {
    const std::string_view text = trim_back(buffer_.peek(kLookahead));
    return text.starts_with('"') || is_any_of(text, {"true", "false", "null"}) ||
           text.find_first_not_of("0123456789+-.eE") == std::string_view::npos;
  }

  void check_nothing_follows() {
    const char next = next_character().value_or('\0');
    if (next == '\0' || next == '\x1A') return;  // Padding, and the end-of-file mark of DOS.
    throw EarlyEnd(Ending::kMalformed, fmt::format("more text follows the trace {}", here()));
  }

  void read_members() {
    for (auto next = next_character(); next != '}'; next = next_character()) {
      if (!next) cut_short();
      if (next == ',') {
        buffer_.consume(1);
      } else if (!read_member() && !recover_members()) {
        return;
      }
    }
    buffer_.consume(1);
  }

  bool read_member() {
    const std::string_view token = trim_back(scan_value().value_or(""));
    if (token.size() < 2 || !token.starts_with('"') || !token.ends_with('"')) return false;
    const std::string key(token.substr(1, token.size() - 2));
    buffer_.consume(token.size());
    return read_member_value(key);
  }

  bool read_member_value(std::string_view key) {
    if (next_character() != ':') return false;
    buffer_.consume(1);
    const auto first = next_character();
    is_trace_ |= is_any_of(key, {kEventsKey, "deviceProperties", "distributedInfo"});
    if (key == kEventsKey && first == '[') {
      buffer_.consume(1);
      read_events(/*is_bare=*/false);
      return true;
    }
    if (key == kEventsKey || std::ranges::count(kWantedKeys, key) == 0) return skip_value();
    const auto value = scan_value();
    if (!value) return skip_value();
    visitor_->on_metadata(key, *value);
    buffer_.consume(value->size());
    return true;
  }

  /// Skips damaged metadata up to a key that matters, and reads that member. False if none does.
  bool recover_members() {
    const std::string place = here();
    const bool was_cut =
        !contains(buffer_.peek(kLookahead), "}") && buffer_.peek(kLookahead).size() < kLookahead;
    if (was_cut) cut_short();
    warnings_->add(Problem::kDamagedMetadata, place);
    for (std::string_view text; !(text = buffer_.peek(kLookahead)).empty();) {
      check_progress();
      // The damage may have swallowed the opening quote, so the closing one marks a key.
      const auto starts_here = [&](std::string_view key) {
        return text.starts_with(key) && text.substr(key.size()).starts_with('"');
      };
      const auto* key = std::ranges::find_if(kWantedKeys, starts_here);
      buffer_.consume(key == kWantedKeys.end() ? 1 : key->size() + 1);
      if (key != kWantedKeys.end() && read_member_value(*key)) return true;
    }
    if (!has_events_) throw EarlyEnd(Ending::kMalformed, fmt::format("not valid JSON {}", place));
    return false;
  }

  void read_events(bool is_bare) {
    has_events_ = true;
    for (auto next = next_character(); next; next = next_character()) {
      if (next == ',') {
        buffer_.consume(1);
      } else if (next == ']' && ends_events(buffer_.peek(kLookahead).substr(1), is_bare)) {
        buffer_.consume(1);
        return;
      } else if (next != '{' || (!read_batch() && !read_single_event())) {
        recover_events(is_bare);
      }
    }
    // Writers that append events never close a bare list.
    if (!is_bare || !is_trace_) cut_short();
  }

  /// The fast path. It does not look for the ends of events but guesses one, which the parser
  /// proves. Damage shrinks the batch until it no longer reaches it; success grows it again.
  bool read_batch() {
    for (;;) {
      const std::string_view text = buffer_.peek(batch_bytes_);
      const std::size_t length = guess_batch_length(text);
      const std::size_t consumed = length > 0 ? parse(text.substr(0, length)) : 0;
      buffer_.consume(consumed);
      batch_bytes_ = consumed * 2 >= length ? std::min(batch_bytes_ * 2, chunk_bytes_) : length / 2;
      if (consumed == length && 2 * length > chunk_bytes_) read_on_two_threads();
      if (consumed > 0 || length == 0) return consumed > 0;
    }
  }

  /// After a large batch that was sound, more of them are likely.
  void read_on_two_threads() {
    if (!relay_ || !is_trace_) return;
    relay_->run();
    last_event_at_ = buffer_.offset();
  }

  bool read_single_event() {
    const auto event = scan_value();
    if (!event || parse(*event) == 0) return false;
    buffer_.consume(event->size());
    return true;
  }

  /// The slow path: isolates the damaged text at the start of the buffer.
  void recover_events(bool is_bare) {
    std::optional<std::size_t> end;
    for (bool is_all = false; !(end = find_next_event(buffer_.text(), is_all)) && !is_all;) {
      check_limits(buffer_.text().size());
      is_all = !buffer_.grow();
    }
    if (!end) end = find_end_of_events(buffer_.text(), is_bare);
    check_limits(end.value_or(0));

    const std::string_view text = buffer_.text().substr(0, end.value_or(std::string_view::npos));
    if (text.starts_with('{') && parse_escaped(text)) {
      warnings_->add(Problem::kRepairedEvent, here());
    } else if (!end) {
      cut_short();
    } else if (contains(text, std::string(64, '\0'))) {
      // A crash leaves such holes, and there is no telling how many events were in one.
      warnings_->add(Problem::kCutShort, fmt::format("{} bytes are lost {}", text.size(), here()));
    } else {
      warnings_->add(Problem::kDamagedEvent, here());
    }
    buffer_.consume(text.size());
  }

  bool parse_escaped(std::string_view text) {
    text = trim_back(text);
    if (text.ends_with(',')) text = trim_back(text.substr(0, text.size() - 1));
    if (!text.ends_with('}') || contains(text, std::string(64, '\0'))) return false;
    const std::string escaped = escape_event(text);
    return parse(escaped) == escaped.size();
  }

  TextBuffer buffer_;
  BatchParser parser_;
  TraceVisitor* visitor_;
  Warnings* warnings_;
  std::size_t chunk_bytes_;
  std::size_t batch_bytes_;
  std::uint64_t last_event_at_ = 0;
  int foreign_objects_ = 0;
  bool is_trace_ = false;
  bool has_events_ = false;
  std::optional<BatchRelay> relay_;
};

StreamResult read_document(ByteStream& stream, std::size_t chunk_bytes, TraceVisitor& visitor,
                           Warnings& warnings, bool has_spare_thread) {
  DocumentReader reader(stream, chunk_bytes, visitor, warnings, has_spare_thread);
  StreamResult result;
  try {
    reader.read();
  } catch (EarlyEnd& end) {
    result = {.ending = end.ending, .cause = std::move(end.cause)};
  }
  result.is_trace = reader.is_trace();
  return result;
}

}  // namespace

StreamResult stream_trace(ByteStream& stream, std::size_t chunk_bytes, TraceVisitor& visitor,
                          Warnings& warnings, bool has_spare_thread) {
  LinesAsList text(stream);
  StreamResult result = read_document(text, chunk_bytes, visitor, warnings, has_spare_thread);
  for (const std::string& line : text.other_lines()) {
    StringStream metadata(line);
    read_document(metadata, chunk_bytes, visitor, warnings, false);
  }
  return result;
}

}  // namespace stepwatch::trace_json
