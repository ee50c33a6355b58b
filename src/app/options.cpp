#include "app/options.h"

#include "base/text.h"

namespace stepwatch::app {

std::string Presentation::chosen_format() const {
  if (!format.empty()) return format;
  const std::string extension = output.extension().string();
  if (extension == ".json") return "json";
  return is_any_of(extension, {".db", ".sqlite", ".sqlite3"}) ? "sqlite" : "text";
}

}  // namespace stepwatch::app
