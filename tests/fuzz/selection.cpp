// What users type: ranks and steps, sizes, expressions; and the numbers and texts within traces.

#include "base/selection.h"

#include <cstdint>
#include <vector>

#include "base/error.h"
#include "base/pattern.h"
#include "base/text.h"
#include "base/time.h"
#include "base/units.h"
#include "fuzz.h"

namespace stepwatch {
namespace {

void check_selection(std::string_view input) {
  const Selection selection = Selection::parse(input);
  std::vector<std::int64_t> ends;
  for (const auto [first, last] : selection.spans()) {
    require(first <= last && selection.contains(first) && selection.contains(last));
    ends.insert(ends.end(), {first, last});
  }
  selection.absent_from({0, 5, INT64_MAX});
  selection.absent_from(ends);
  if (ends.empty()) return;
  const Selection again = Selection::parse(format_ids(ends, ends.size()));
  for (const std::int64_t id : ends) require(again.contains(id));
}

}  // namespace

void fuzz(std::string_view input) {
  static_cast<void>(parse_bytes(input));
  require(parse_duration(input).value_or(0) >= 0);
  require(is_valid_time(parse_microseconds(input).value_or(0)));
  const std::string printable = to_printable(input);
  require(is_valid_utf8(to_valid_utf8(input)) && to_printable(printable) == printable);
  require(display_width(fitting_prefix(printable, 7)) <= 7);
  require(display_width(fitting_suffix(printable, 7)) <= 7);
  for (const auto check : {check_selection, +[](std::string_view text) {
                             // A longer one would only try PCRE2's patience.
                             const std::string expression(text.substr(0, 24));
                             require(Patterns({expression}).found_in(expression));
                           }}) {
    try {
      check(input);
    } catch (const UsageError& refusal) {
      require(*refusal.what() != '\0');
    }
  }
}

}  // namespace stepwatch
