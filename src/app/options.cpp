#include "app/options.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/error.h"
#include "base/text.h"

namespace stepwatch::app {

std::string Presentation::chosen_format() const {
  if (!format.empty()) return format;
  const std::string extension = ascii_lowercase(output.extension().string());
  if (extension == ".json") return "json";
  if (is_any_of(extension, {".html", ".htm"})) return "html";
  return is_any_of(extension, {".db", ".sqlite", ".sqlite3"}) ? "sqlite" : "text";
}

void Presentation::check_format(std::initializer_list<std::string_view> known) const {
  const std::string chosen = chosen_format();
  if (!is_any_of(chosen, known)) {
    throw UsageError(
        fmt::format("this cannot be written as {}, only as {}", chosen, fmt::join(known, ", ")));
  }
  if (chosen == "sqlite" && output.empty())
    throw UsageError("--format sqlite needs a file to write: add -o FILE");
}

}  // namespace stepwatch::app
