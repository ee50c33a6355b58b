#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch {

/// A choice of ranks or steps, such as `0-3,7`. By default, everything.
class Selection {
 public:
  Selection() = default;
  /// Takes `all`, or numbers and inclusive spans separated by commas; `5-` has no upper end.
  /// Throws UsageError.
  static Selection parse(std::string_view text);

  /// Without any ids, it contains nothing.
  static Selection of(std::vector<std::int64_t> ids);

  bool is_everything() const { return spans_.empty(); }

  /// An unknown id, such as the step of an event outside every step, is only part of everything.
  bool contains(std::optional<std::int64_t> id) const {
    return is_everything() || (id && position(*id) < spans_.size());
  }

  /// The index of the first item that names `id`; past the last if none does.
  std::size_t position(std::int64_t id) const;

  /// What was asked for by number but is not among `present`, as text; empty if nothing.
  std::string absent_from(std::vector<std::int64_t> present) const;

  struct Span {
    std::int64_t first;
    std::int64_t last;
  };
  /// Empty for everything.
  const std::vector<Span>& spans() const { return spans_; }

 private:
  std::vector<Span> spans_;
};

/// Writes ids as Selection reads them, ending in "..." after `most_spans` items.
std::string format_ids(std::vector<std::int64_t> ids, std::size_t most_spans = 8);

/// "rank 3", "steps 1-4".
std::string numbered(std::string_view noun, const std::vector<std::int64_t>& ids);

}  // namespace stepwatch
