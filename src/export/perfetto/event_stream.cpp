#include "export/perfetto/event_stream.h"

#include <fmt/compile.h>

#include <algorithm>
#include <utility>

#include "output/json.h"

namespace stepwatch {

EventStream::EventStream(TextSink& sink, std::string_view members) : sink_(&sink) {
  fmt::format_to(fmt::appender(buffer_), "{{{}\n\"displayTimeUnit\":\"ns\",\n\"traceEvents\":[\n",
                 members);
}

void EventStream::move_to(std::int64_t process, Nanos shift) {
  process_ = process;
  shift_ = shift;
}

EventStream& EventStream::metadata(std::string_view name, std::int64_t track) {
  begin('M', name, track);
  return *this;
}

EventStream& EventStream::instant(char phase, std::string_view category, std::string_view name,
                                  std::int64_t track, Nanos time) {
  begin(phase, name, track);
  put(",\"cat\":");
  put_string(category);
  put_microseconds("ts", saturating_add(time, shift_));
  return *this;
}

EventStream& EventStream::span(std::string_view category, std::string_view name, std::int64_t track,
                               Interval time) {
  instant('X', category, name, track, time.start);
  put_microseconds("dur", time.length());
  return *this;
}

void EventStream::arrow(std::int64_t from_track, Nanos from, std::int64_t to_track, Nanos to) {
  ++arrows_;
  instant('s', "launch", "launch", from_track, from);
  fmt::format_to(fmt::appender(buffer_), FMT_COMPILE(",\"id\":{}"), arrows_);
  // Without "bp", an arrow would end at the next span, not the one that has begun.
  instant('f', "launch", "launch", to_track, to);
  fmt::format_to(fmt::appender(buffer_), FMT_COMPILE(",\"id\":{},\"bp\":\"e\""), arrows_);
}

EventStream& EventStream::number(std::string_view key, std::optional<std::int64_t> value) {
  if (!value) return *this;
  begin_argument(key);
  fmt::format_to(fmt::appender(buffer_), FMT_COMPILE("{}"), *value);
  return *this;
}

EventStream& EventStream::text(std::string_view key, std::optional<std::string_view> value) {
  if (!value) return *this;
  begin_argument(key);
  put_string(*value);
  return *this;
}

EventStream& EventStream::flag(std::string_view key, bool is_set) {
  if (!is_set) return *this;
  begin_argument(key);
  put("true");
  return *this;
}

void EventStream::finish() {
  if (is_in_event_) end();
  put("\n]}\n");
  sink_->write({buffer_.data(), buffer_.size()});
}

void EventStream::begin(char phase, std::string_view name, std::int64_t track) {
  constexpr std::size_t kBufferBytes = std::size_t{1} << 16;
  if (std::exchange(is_in_event_, true)) {
    end();
    put(",\n");
  }
  if (buffer_.size() >= kBufferBytes) {
    sink_->write({buffer_.data(), buffer_.size()});
    buffer_.clear();
  }
  fmt::format_to(fmt::appender(buffer_),
                 FMT_COMPILE("{{\"ph\":\"{}\",\"pid\":{},\"tid\":{},\"name\":"), phase, process_,
                 track);
  put_string(name);
}

void EventStream::end() { put(std::exchange(is_in_arguments_, false) ? "}}" : "}"); }

void EventStream::begin_argument(std::string_view key) {
  put(std::exchange(is_in_arguments_, true) ? ",\"" : R"(,"args":{")");
  put(key);
  put("\":");
}

void EventStream::put_string(std::string_view text) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (!std::ranges::all_of(text, is_plain)) return put(json_string(text));
  put("\"");
  put(text);
  put("\"");
}

void EventStream::put_microseconds(std::string_view key, Nanos time) {
  fmt::format_to(fmt::appender(buffer_), FMT_COMPILE(",\"{}\":{}{}.{:03}"), key,
                 time < 0 ? "-" : "", std::abs(time / 1000), std::abs(time % 1000));
}

}  // namespace stepwatch
