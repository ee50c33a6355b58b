#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "base/numbers.h"
#include "base/time.h"

namespace stepwatch::trace_json {

/// The text of a string or a number, without quotes. Numbers stay text, so that none passes
/// through a double.
struct Scalar {
  std::string_view text;
  bool is_present = false;
  bool is_string = false;

  std::optional<std::int64_t> integer() const {
    // A script that saved the trace again may have added ".0".
    return parse_integer(text.ends_with(".0") ? text.substr(0, text.size() - 2) : text);
  }
};

/// The fields of a trace event that any importer uses. The text lives until the next event.
struct TraceEvent {
  Scalar phase;
  Scalar category;
  Scalar name;
  Scalar process;
  Scalar thread;
  Scalar start;
  Scalar duration;
  Scalar id;

  struct Arguments {
    Scalar name;
    Scalar correlation;
    Scalar connection;
    Scalar task_type;
    Scalar collective;
    Scalar group_name;
    Scalar group_ranks;
    Scalar group_size;
    Scalar sequence;
    /// These two can be lists, which stay JSON.
    Scalar shapes;
    Scalar values;
  } args;

  /// The event's text from the start of its arguments on, for RareArguments.
  std::string_view from_arguments;

  /// The phase, or 0 unless it is one letter. Each event is tested against many.
  char phase_letter() const { return phase.text.size() == 1 ? phase.text.front() : '\0'; }

  /// Empty unless both times are valid and the duration is not negative.
  std::optional<Interval> interval() const {
    const auto begin = parse_microseconds(start.text);
    const auto length = parse_microseconds(duration.text);
    if (!begin || !length || *length < 0 || !is_valid_time(*begin + *length)) return std::nullopt;
    return Interval{*begin, *begin + *length};
  }
};

}  // namespace stepwatch::trace_json
