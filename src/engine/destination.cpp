#include "engine/destination.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <system_error>

#include "base/error.h"
#include "base/text.h"
#include "import/content.h"
#include "output/gzip.h"

namespace stepwatch::engine {
namespace {

namespace fs = std::filesystem;

std::string extension_of(const Path& file) { return ascii_lowercase(file.extension().string()); }

bool is_compressed(const Path& file) { return extension_of(file) == ".gz"; }

/// A list, since much that follows a dot names no format, as in `report.2` or what mktemp gives.
bool is_foreign(std::string_view extension) {
  return is_any_of(
      extension,
      {".7z",      ".br",      ".bz2",     ".gz",       ".gzip",      ".lz4",           ".lzma",
       ".tar",     ".tgz",     ".xz",      ".zip",      ".zst",       ".zstd",          ".arrow",
       ".avro",    ".duckdb",  ".feather", ".h5",       ".npy",       ".npz",           ".ods",
       ".orc",     ".parquet", ".pickle",  ".pkl",      ".tsv",       ".xls",           ".xlsx",
       ".ipynb",   ".jsonl",   ".ndjson",  ".toml",     ".xml",       ".yaml",          ".yml",
       ".docx",    ".jpeg",    ".jpg",     ".md",       ".pdf",       ".png",           ".svg",
       ".pftrace", ".pb",      ".proto",   ".nsys-rep", ".stepwatch", ".perfetto-trace"});
}

void check_is_no_input(const Path& file, std::span<const Path> inputs) {
  std::error_code ignored;
  const auto is_same = [&](const Path& input) { return fs::equivalent(file, input, ignored); };
  if (std::ranges::any_of(inputs, is_same))
    throw UsageError(file, "is one of the inputs, and would be overwritten");
}

[[noreturn]] void refuse(const Path& file, Content content) {
  std::string_view what = "holds data that stepwatch did not write";
  if (content == Content::kRecording) what = "is a recording";
  if (content == Content::kProfile) what = "is a profile";
  if (content == Content::kTimeline) what = "is a timeline";
  throw UsageError(
      file,
      fmt::format("{}, and would be overwritten; name another output, or remove it first", what));
}

/// Standard output is the shell's to have opened, and is never replaced.
Content content_at_stake(const Path& file) {
  return file == "/dev/stdout" ? Content::kNothing : content_of(file);
}

}  // namespace

std::string_view format_named_by(const Path& file) {
  const std::string extension = extension_of(is_compressed(file) ? file.stem() : file);
  if (is_foreign(extension)) {
    check_is_no_profile(file);  // The graver mistake.
    throw UsageError(file, fmt::format("stepwatch writes no {} files; the name must end in .txt, "
                                       ".json, .csv, .html or .db, optionally with .gz",
                                       extension));
  }
  if (extension == ".json") return "json";
  if (extension == ".csv") return "csv";
  if (is_any_of(extension, {".html", ".htm"})) return "html";
  return is_any_of(extension, {".db", ".sqlite", ".sqlite3"}) ? "sqlite" : "";
}

void check_file_name(const Path& file, std::string_view format) {
  const std::string_view named = format_named_by(file);
  if (!named.empty() && named != format)
    throw UsageError(file, fmt::format("the name says {}, but this would be {}", named, format));
  if (format == "sqlite" && is_compressed(file))
    throw UsageError(file, "a database cannot be written compressed; leave out the .gz");
}

void check_folder_name(const Path& folder) {
  std::error_code ignored;
  if (fs::exists(folder, ignored)) return;
  if (is_foreign(extension_of(folder)) || extension_of(folder) == ".txt" ||
      !format_named_by(folder).empty())
    throw UsageError(folder, "this writes a folder, and that is the name of a file");
}

void check_may_replace(const Path& file, std::span<const Path> inputs) {
  const Content content = content_at_stake(file);
  if (content == Content::kNothing) return;
  check_is_no_input(file, inputs);
  if (content != Content::kReport) refuse(file, content);
}

void check_timeline_may_replace(const Path& file, std::span<const Path> inputs) {
  const auto is_timeline = [](const Path& path) {
    return content_at_stake(path) == Content::kTimeline;
  };
  // Among timelines, as after `-o timelines/*.json`, the first is as much a source as the others.
  if (!is_timeline(file) || std::ranges::any_of(inputs, is_timeline))
    check_may_replace(file, inputs);
}

void check_is_no_profile(const Path& file) {
  const Content content = content_of(file);
  if (content == Content::kProfile || content == Content::kRecording ||
      content == Content::kTimeline) {
    refuse(file, content);
  }
}

void write_as_named(const Path& file, const std::function<void(TextSink&)>& write) {
  write_text(file,
             [&](TextSink& sink) { is_compressed(file) ? write_gzip(sink, write) : write(sink); });
}

}  // namespace stepwatch::engine
