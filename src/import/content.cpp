#include "import/content.h"

#include <fmt/format.h>

#include <string>
#include <system_error>

#include <algorithm>
#include "base/error.h"
#include "base/text.h"
#include "format/timeline.h"
#include "import/recording/importer.h"
#include "import/registry.h"
#include "import/stream/text_stream.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

/// Enough to get past what a trace says about its devices.
constexpr std::size_t kTextToSearch = std::size_t{64} << 10;

bool is_part_of_profile(const FileHead& head) {
  return std::ranges::any_of(all_importers(), [&](const Importer* importer) {
    // Of texts, probing tells too little: any JSON could turn out to be a trace.
    return importer->is_companion(head) || (head.is_database() && importer->probe(head));
  });
}

/// The tables of a summary tell it too, since those of the first release have no mark.
Content content_of_database(const FileHead& head) {
  const bool is_result = (head.has_table("verdict") && head.has_table("step_ranges")) ||
                         sqlite::Database::open_input(on_disk(head.path())).is_marked_as_result();
  return is_result ? Content::kReport : Content::kUnknown;
}

Content content_of_text(const Path& path) {
  const auto stream = open_text(path);
  std::string text(kTextToSearch, '\0');
  text.resize(stream->read(text));
  if (text.starts_with(fmt::format(R"({{"{}":{{"timeline":)", timeline::kHeaderKey)))
    return Content::kTimeline;
  if (starts_with_any(text, {"{\"schema\": 1,\n", "<!DOCTYPE html>"})) return Content::kReport;
  if (contains_any(text, {R"("traceEvents")", R"("ph":)"})) return Content::kProfile;
  const bool is_json = may_hold_json(text) && contains(text, "\"");
  const bool is_binary = text.find('\0') != std::string::npos;
  const bool is_cut = text.size() < kTextToSearch && stream->was_cut();
  return is_json || is_binary || is_cut ? Content::kUnknown : Content::kReport;
}

}  // namespace

Content content_of(const Path& path) {
  std::error_code ignored;
  const Path file = fs::canonical(path, ignored);
  if (!fs::is_regular_file(file, ignored)) return Content::kNothing;
  try {
    const FileHead head(file);
    if (recording::importer().probe(head)) return Content::kRecording;
    if (is_part_of_profile(head)) return Content::kProfile;
    return head.is_database() ? content_of_database(head) : content_of_text(file);
  } catch (const Error&) {
    return Content::kUnknown;
  }
}

}  // namespace stepwatch
