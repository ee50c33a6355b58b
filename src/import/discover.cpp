#include "import/discover.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <functional>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "import/naming.h"
#include "import/recording/process_file.h"
#include "import/recording/runs.h"
#include "import/trace_json/byte_stream.h"
#include "sqlite/database.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

std::string name_of(const Path& path) { return path.filename().string(); }

bool is_named_database(const Path& path) {
  return naming::producer_of(name_of(path)) != Producer::kUnknown;
}

/// Whether failing to read this file is worth a word.
bool is_named_like_profile(const Path& path) {
  return is_named_database(path) || naming::is_json(name_of(path)) ||
         path.extension() == recording::kExtension;
}

std::optional<Container> sniff(const Path& path) {
  const std::string start = read_start(path, 256);
  if (sqlite::has_signature(start)) return Container::kDatabase;
  if (recording::has_signature(start, path)) return Container::kRecording;
  if (trace_json::may_hold_json(start) || naming::is_json(name_of(path))) return Container::kJson;
  if (is_named_database(path)) return Container::kDatabase;
  return std::nullopt;
}

class Walker {
 public:
  explicit Walker(Warnings& warnings) : warnings_(&warnings) {}

  void visit(const Path& path, bool is_explicit) {
    check_interruption();
    try {
      struct stat status = {};
      if (::stat(path.c_str(), &status) != 0) {
        throw Error(path, std::generic_category().message(errno));
      }
      if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
      if (S_ISDIR(status.st_mode)) {
        visit_folder(path);
      } else if (S_ISREG(status.st_mode)) {
        visit_file({.path = path,
                    .size = static_cast<std::uintmax_t>(status.st_size),
                    .modified = static_cast<std::uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 +
                                status.st_mtim.tv_nsec,
                    .is_explicit = is_explicit});
      } else {
        throw Error(path, "not a plain file or a folder");
      }
    } catch (const Error& error) {
      if (!is_explicit && path.extension() == recording::kExtension &&
          recording::has_vanished(path)) {
        return;
      }
      std::error_code ignored;
      if (is_explicit || is_named_like_profile(path) || fs::is_directory(path, ignored)) {
        warnings_->add(Problem::kUnreadableFile, error.what());
      }
    }
  }

  std::vector<Source> take() { return std::move(sources_); }

 private:
  static std::vector<Path> list(const Path& folder) {
    std::vector<Path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
      if (!name_of(entry->path()).starts_with('.')) entries.push_back(entry->path());
    }
    if (error) throw Error(folder, error.message());
    std::ranges::sort(entries, comes_naturally_before);
    return entries;
  }

  void visit_folder(const Path& folder) {
    std::vector<Path> entries = list(folder);
    const std::string name = name_of(fs::absolute(folder / "x").lexically_normal().parent_path());
    if (name == naming::kAscendOutputFolder) {
      keep_only_if_any(entries, [](const Path& entry) {
        return is_named_database(entry) || name_of(entry).starts_with("trace_view.json");
      });
    } else if (name.starts_with("PROF_") && keep_only_if_any(entries, is_named_database)) {
      // Each export of a capture adds a database.
      for (const Path& older : std::span(entries).first(entries.size() - 1)) {
        warnings_->add(Problem::kSupersededFile,
                       fmt::format("{} gives way to {}", older.string(), entries.back().string()));
      }
      entries = {entries.back()};
    }

    const std::size_t before = sources_.size();
    const Path output = folder / naming::kAscendOutputFolder;
    if (std::erase(entries, output) > 0) visit(output, false);
    const bool is_capture = sources_.size() > before;
    for (const Path& entry : entries) {
      // These hold the raw data that the output folder was made from.
      if (is_capture && starts_with_any(name_of(entry), {"PROF_", "FRAMEWORK", "profiler_"})) {
        continue;
      }
      visit(entry, false);
    }
  }

  template <class Predicate>
  static bool keep_only_if_any(std::vector<Path>& entries, Predicate wanted) {
    if (std::ranges::none_of(entries, wanted)) return false;
    std::erase_if(entries, std::not_fn(wanted));
    return true;
  }

  void visit_file(Source source) {
    const auto container = sniff(source.path);
    if (!container) {
      if (source.is_explicit) skip(source, "neither JSON nor an SQLite database nor a recording");
    } else if (source.path.extension() == ".tmp" && !source.is_explicit) {
      skip(source, "still being written");
    } else {
      source.container = *container;
      if (source.container != Container::kRecording) naming::describe(source);
      sources_.push_back(std::move(source));
    }
  }

  void skip(const Source& source, std::string_view cause) {
    warnings_->add(Problem::kSkippedFile, Error(source.path, cause).what());
  }

  Warnings* warnings_;
  std::set<std::pair<dev_t, ino_t>> seen_;  // Ends loops of links, and drops files named twice.
  std::vector<Source> sources_;
};

}  // namespace

bool comes_naturally_before(const Path& a, const Path& b) {
  return ::strverscmp(a.c_str(), b.c_str()) < 0;
}

std::vector<Source> discover(std::span<const Path> paths, Warnings& warnings) {
  Walker walker(warnings);
  for (const Path& path : paths) walker.visit(path, true);
  std::vector<Source> sources = walker.take();
  settle(sources);
  return sources;
}

void settle(std::vector<Source>& sources) {
  // After `> DIR/summary.json`, the shell has already put an empty file among the inputs.
  std::erase_if(sources, [](const Source& source) {
    std::error_code ignored;
    return source.size == 0 && fs::equivalent(source.path, "/proc/self/fd/1", ignored);
  });
  for (Source& source : sources) source.is_alone = sources.size() == 1;
}

std::vector<Source> discover_run(std::span<const Path> paths, const RunChoice& choice,
                                 Warnings& warnings) {
  std::vector<Source> sources = discover(paths, warnings);
  recording::read_headers(sources, warnings);
  recording::choose_run(sources, choice.id, choice.keeps_silent, warnings);
  return sources;
}

}  // namespace stepwatch
