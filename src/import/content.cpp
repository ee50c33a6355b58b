#include "import/content.h"

#include <fmt/format.h>

#include <string>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "format/recording.h"
#include "format/timeline.h"
#include "import/naming.h"
#include "import/trace_json/byte_stream.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

/// Enough to get past what a trace says about its devices.
constexpr std::size_t kTextToSearch = std::size_t{64} << 10;

Content content_of_database(const Path& path) {
  const auto database = sqlite::Database::open_input(path);
  const auto has = [&](std::string_view table) { return !database.columns_of(table).empty(); };
  if (has("STRING_IDS") || has("StepTraceTime")) return Content::kProfile;
  return has("verdict") && has("step_ranges") ? Content::kReport : Content::kUnknown;
}

bool is_ascend_table(const Path& path) {
  return path.extension() == ".csv" &&
         is_any_of(path.parent_path().filename().string(),
                   {naming::kAscendOutputFolder, "mindstudio_profiler_output"});
}

Content content_of_text(const Path& path) {
  const auto stream = trace_json::open_text(path, [](std::uintmax_t) {});
  std::string text(kTextToSearch, '\0');
  text.resize(stream->read(text));
  if (text.starts_with(fmt::format(R"({{"{}":{{"timeline":)", timeline::kHeaderKey)))
    return Content::kTimeline;
  if (starts_with_any(text, {"{\"schema\": 1,\n", "<!DOCTYPE html>"})) return Content::kReport;
  if (contains_any(text, {R"("traceEvents")", R"("ph":)"}) || is_ascend_table(path))
    return Content::kProfile;
  const bool is_json = trace_json::may_hold_json(text) && contains(text, "\"");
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
    const std::string start = read_start(file, 256);
    if (start.starts_with(recording::kMagic) || file.extension() == recording::kExtension)
      return Content::kRecording;
    return sqlite::has_signature(start) ? content_of_database(file) : content_of_text(file);
  } catch (const Error&) {
    return Content::kUnknown;
  }
}

}  // namespace stepwatch
