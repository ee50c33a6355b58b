#include "import/naming.h"

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch {

std::optional<std::int64_t> field_from_end(std::string_view name, int n) {
  for (; n > 1 && contains(name, "_"); --n) name = name.substr(0, name.rfind('_'));
  return n == 1 ? parse_digits(name.substr(name.rfind('_') + 1)) : std::nullopt;
}

std::string host_before(std::string_view name, int fields) {
  if (!field_from_end(name, fields + 1) || rank_named_in(name)) return {};
  for (; fields >= 0; --fields) name = name.substr(0, contains(name, "_") ? name.rfind('_') : 0);
  return to_valid_utf8(name);
}

namespace {

std::optional<std::int64_t> number_after(std::string_view word, std::string_view name) {
  const std::string lower = ascii_lowercase(name);
  for (auto at = lower.find(word); at != std::string::npos; at = lower.find(word, at + 1)) {
    const bool inside_word =
        at > 0 && name[at] == word.front() && lower[at - 1] >= 'a' && lower[at - 1] <= 'z';
    if (inside_word || lower.substr(0, at).ends_with("local_")) continue;
    std::string_view rest = name.substr(at + word.size());
    if (starts_with_any(rest, {"-", "_", "=", " "})) rest.remove_prefix(1);
    if (auto rank = parse_digits(rest.substr(0, rest.find_first_not_of("0123456789")))) return rank;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Rank> rank_named_in(std::string_view name) { return number_after("rank", name); }

std::optional<std::int64_t> replica_named_in(std::string_view name) {
  for (const char* word : {"dp", "dp_rank", "replica"}) {
    if (const auto number = number_after(word, name)) return number;
  }
  return std::nullopt;
}

}  // namespace stepwatch
