#include "base/selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <limits>

#include "base/error.h"
#include "base/numbers.h"

namespace stepwatch {
namespace {

constexpr std::int64_t kNoEnd = std::numeric_limits<std::int64_t>::max();

std::string_view trimmed(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

std::string format_span(std::int64_t first, std::int64_t last) {
  if (first == last) return fmt::format("{}", first);
  return last == kNoEnd ? fmt::format("{}-", first) : fmt::format("{}-{}", first, last);
}

}  // namespace

Selection Selection::parse(std::string_view text) {
  Selection selection;
  if (text == "all") return selection;
  for (std::size_t at = 0; at <= text.size();) {
    const std::string_view item = trimmed(text.substr(at, text.find(',', at) - at));
    at = std::min(text.find(',', at), text.size()) + 1;
    const std::size_t dash = item.find('-');
    const auto first = parse_digits(trimmed(item.substr(0, dash)));
    auto last = first;
    if (dash != std::string_view::npos) {
      last = item.ends_with('-') && dash + 1 == item.size()
                 ? kNoEnd
                 : parse_digits(trimmed(item.substr(dash + 1)));
    }
    if (!first || !last || *last < *first) {
      throw UsageError(fmt::format("'{}' is not a list of numbers and spans like 0-3,7", text));
    }
    selection.spans_.push_back({*first, *last});
  }
  return selection;
}

Selection Selection::of(std::vector<std::int64_t> ids) {
  Selection selection;
  std::ranges::sort(ids);
  for (const std::int64_t id : ids) {
    if (selection.spans_.empty() || id - 1 > selection.spans_.back().last)
      selection.spans_.push_back({id, id});
    selection.spans_.back().last = id;
  }
  if (ids.empty()) selection.spans_.push_back({1, 0});
  return selection;
}

std::size_t Selection::position(std::int64_t id) const {
  const auto holds = [id](const Span& span) { return span.first <= id && id <= span.last; };
  return std::ranges::find_if(spans_, holds) - spans_.begin();
}

std::string Selection::absent_from(std::vector<std::int64_t> present) const {
  std::ranges::sort(present);
  std::vector<std::string> gaps;
  for (const Span& span : spans_) {
    if (span.last == kNoEnd) continue;
    std::int64_t next = span.first;
    for (const std::int64_t id : present) {
      if (id < next || id > span.last) continue;
      if (id > next) gaps.push_back(format_span(next, id - 1));
      next = id + 1;
    }
    if (next <= span.last) gaps.push_back(format_span(next, span.last));
  }
  return fmt::format("{}", fmt::join(gaps, ","));
}

std::string format_ids(std::vector<std::int64_t> ids, std::size_t most_spans) {
  std::ranges::sort(ids);
  ids.erase(std::ranges::unique(ids).begin(), ids.end());
  std::vector<std::string> spans;
  for (std::size_t first = 0; first < ids.size();) {
    if (spans.size() == most_spans) {
      spans.emplace_back("...");
      break;
    }
    std::size_t last = first;
    while (last + 1 < ids.size() && ids[last + 1] == ids[last] + 1) ++last;
    spans.push_back(format_span(ids[first], ids[last]));
    first = last + 1;
  }
  return fmt::format("{}", fmt::join(spans, ","));
}

std::string numbered(std::string_view noun, const std::vector<std::int64_t>& ids) {
  const bool is_one = std::ranges::adjacent_find(ids, std::not_equal_to{}) == ids.end();
  return fmt::format("{}{} {}", noun, is_one ? "" : "s", format_ids(ids));
}

}  // namespace stepwatch
