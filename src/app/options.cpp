#include "app/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "app/destination.h"
#include "base/error.h"
#include "base/text.h"

namespace stepwatch::app {

std::string Presentation::chosen_format() const {
  if (!format.empty()) return format;
  const std::string_view named = format_named_by(output);
  return named.empty() ? "text" : std::string(named);
}

void Presentation::check_format(std::initializer_list<std::string_view> known) const {
  const std::string chosen = chosen_format();
  if (!is_any_of(chosen, known)) {
    throw UsageError(
        fmt::format("this cannot be written as {}, only as {}", chosen, fmt::join(known, ", ")));
  }
  if (chosen == "sqlite" && output.empty())
    throw UsageError("--format sqlite needs a file to write: add -o FILE");
  check_file_name(output, chosen);
}

}  // namespace stepwatch::app
