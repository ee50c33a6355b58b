#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>

/// Finds where values and events begin and end in JSON text that may be damaged.
namespace stepwatch::trace_json {

/// Real events stay below a megabyte and ten levels.
constexpr std::size_t kMaxEventBytes = std::size_t{64} << 20;
constexpr int kMaxDepth = 512;

constexpr bool is_space(char c) { return c == ' ' || c == '\n' || c == '\r' || c == '\t'; }

constexpr std::string_view trim_front(std::string_view text) {
  while (!text.empty() && is_space(text.front())) text.remove_prefix(1);
  return text;
}

constexpr std::string_view trim_back(std::string_view text) {
  while (!text.empty() && is_space(text.back())) text.remove_suffix(1);
  return text;
}

/// Finds the end of one value, given in pieces. It follows only strings and brackets, and gives up
/// as soon as a quote is out of place, since all that follows would be read inside out.
class ValueScanner {
 public:
  enum class State : std::uint8_t { kUnfinished, kFinished, kDamaged, kTooDeep };

  /// Returns how much of `text` belongs to the value, or precedes the damage.
  std::size_t feed(std::string_view text);
  State state() const { return state_; }

 private:
  State take_in_string(char c);
  State take_outside_string(char c);

  State state_ = State::kUnfinished;
  int depth_ = 0;
  bool in_string_ = false;
  bool is_escaped_ = false;
  bool after_string_ = false;
};

/// Guesses, from the last `},{` in `text`, how much of it is whole events; 0 if none seems to be.
std::size_t guess_batch_length(std::string_view text);

/// Where the event after the damaged one at the start of `text` begins. Empty if there is none, or
/// if that depends on what comes after `text` and `is_all` is false.
std::optional<std::size_t> find_next_event(std::string_view text, bool is_all);

/// Whether a `]` that is followed by `rest` ends the list of events, rather than being part of a
/// damaged name. `is_bare` says that the list is the whole document.
bool ends_events(std::string_view rest, bool is_bare);

/// Where the list of events ends in `text`, which runs from a damaged last event to the end of the
/// document.
std::optional<std::size_t> find_end_of_events(std::string_view text, bool is_bare);

}  // namespace stepwatch::trace_json
