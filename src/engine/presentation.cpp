#include "engine/presentation.h"

#include "base/error.h"
#include "engine/destination.h"

namespace stepwatch::engine {

std::string chosen_format(const Request& request) {
  if (request.has(kFormat)) return request.text(kFormat);
  const std::string_view named = format_named_by(request.path(kOutput));
  return named.empty() ? "text" : std::string(named);
}

Presentation::Presentation(const Request& request)
    : format(chosen_format(request)), output(request.path(kOutput)), top(request.integer(kTop)) {
  if (format == "sqlite" && output.empty())
    throw UsageError("--format sqlite needs a file to write: add -o FILE");
  check_file_name(output, format);
}

bool may_need_page(const Request& request) {
  return request.keeps_result || chosen_format(request) == "html";
}

}  // namespace stepwatch::engine
