#include "analysis/hang/stop_words.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/selection.h"
#include "base/text.h"
#include "base/units.h"

namespace stepwatch {

std::string name_ranks(const std::vector<Rank>& ranks) {
  constexpr std::size_t kFew = 8;
  if (ranks.size() <= kFew) return numbered("rank", ranks);
  return fmt::format("{} ranks ({})", format_count(std::ssize(ranks)), format_ids(ranks, 4));
}

std::string ranks_as_subject(const std::vector<Rank>& ranks) {
  std::string text = name_ranks(ranks);
  if (text.starts_with('r')) text.front() = 'R';
  return text;
}

bool is_own_code(const StackFrame& frame) {
  return !contains_any(frame.file, {"/lib/python3", "/lib64/python3", "-packages/", "<frozen "});
}

std::string describe_frame(const StackFrame& frame) {
  return fmt::format("{}{} in {}", frame.file, frame.line ? fmt::format(":{}", *frame.line) : "",
                     frame.function);
}

std::string whereabouts(std::span<const Standing* const> ranks) {
  const Standing& first = *ranks.front();
  const auto is_shared = [&](auto member) {
    return std::ranges::all_of(ranks,
                               [&](const Standing* one) { return one->*member == first.*member; });
  };
  std::string text;
  if (!first.host.empty() && is_shared(&Standing::host)) text += " on host " + first.host;
  if (!first.range.empty() && is_shared(&Standing::range)) text += " in `" + first.range + '`';
  if (first.step && is_shared(&Standing::step)) text += fmt::format(" at step {}", *first.step);
  if (first.stack.empty() || !is_shared(&Standing::stack)) return text;
  const auto own = std::ranges::find_if(first.stack, is_own_code);
  StackFrame frame = own != first.stack.end() ? *own : first.stack.front();
  frame.file.erase(0, frame.file.rfind('/') + 1);
  return fmt::format("{} ({})", text, describe_frame(frame));
}

}  // namespace stepwatch
