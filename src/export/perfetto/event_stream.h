#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/file.h"
#include "base/time.h"

namespace stepwatch {

/// The syntax of Chrome's trace format. An event lasts until the next begins.
class EventStream {
 public:
  /// `members` is JSON text that goes before the events, and ends in a comma.
  EventStream(TextSink& sink, std::string_view members);

  /// Later events belong to `process`, and have `shift` added to their times.
  void move_to(std::int64_t process, Nanos shift);

  EventStream& metadata(std::string_view name, std::int64_t track);
  EventStream& instant(char phase, std::string_view category, std::string_view name,
                       std::int64_t track, Nanos time);
  EventStream& span(std::string_view category, std::string_view name, std::int64_t track,
                    Interval time);
  void arrow(std::int64_t from_track, Nanos from, std::int64_t to_track, Nanos to);

  // Arguments of the latest event. One that is unknown is left out.
  EventStream& number(std::string_view key, std::optional<std::int64_t> value);
  EventStream& text(std::string_view key, std::optional<std::string_view> value);
  EventStream& flag(std::string_view key, bool is_set);

  void finish();

 private:
  void begin(char phase, std::string_view name, std::int64_t track);
  void end();
  void begin_argument(std::string_view key);
  void put(std::string_view text) { buffer_.append(text); }
  void put_string(std::string_view text);
  void put_microseconds(std::string_view key, Nanos time);

  TextSink* sink_;
  fmt::memory_buffer buffer_;
  std::int64_t process_ = 0;
  Nanos shift_ = 0;
  std::int64_t arrows_ = 0;
  bool is_in_event_ = false;
  bool is_in_arguments_ = false;
};

}  // namespace stepwatch
