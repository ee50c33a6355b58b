#include "import/discover.h"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "base/wire.h"
#include "import/naming.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

class Walker {
 public:
  Walker(Path base, Importers importers, Warnings& warnings)
      : base_(std::move(base)), importers_(importers), warnings_(&warnings) {}

  void visit(const Path& path, bool is_explicit) {
    check_interruption();
    const InputPath file(path, base_);
    try {
      struct stat status = {};
      if (::stat(file.location().c_str(), &status) != 0) {
        throw Error(path, std::generic_category().message(errno));
      }
      if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
      if (S_ISDIR(status.st_mode)) return visit_folder(file);
      if (!S_ISREG(status.st_mode)) throw Error(path, "not a plain file or a folder");
      visit_file({.path = path,
                  .size = static_cast<std::uintmax_t>(status.st_size),
                  .identity = wire::encode(
                      std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec)),
                  .is_explicit = is_explicit,
                  .base = base_});
    } catch (const Error& error) {
      if (is_explicit || would_be_missed(file))
        warnings_->add(Problem::kUnreadableFile, error.what());
    }
  }

  std::vector<Source> take() { return std::move(sources_); }

 private:
  /// A running job may have removed a file since its folder was listed.
  bool would_be_missed(const InputPath& file) const {
    std::error_code ignored;
    return !has_vanished(file) &&
           (find_by_name(file.name) != nullptr || fs::is_directory(file.location(), ignored));
  }

  static std::vector<Path> list(const InputPath& folder) {
    std::vector<Path> entries;
    std::error_code error;
    for (fs::directory_iterator entry(folder.location(), error), end; entry != end;
         entry.increment(error)) {
      const Path name = entry->path().filename();
      if (!name.native().starts_with('.')) entries.push_back(folder.name / name);
    }
    if (error) throw Error(folder.name, error.message());
    std::ranges::sort(entries, comes_naturally_before);
    return entries;
  }

  void visit_folder(const InputPath& path) {
    const auto search = [this](const Path& entry) {
      const std::size_t before = sources_.size();
      visit(entry, false);
      return sources_.size() > before;
    };
    const Path whole = fs::absolute(path.location() / "x").lexically_normal().parent_path();
    Folder folder{whole.filename(), list(path), search};
    for (const Importer* importer : importers_) importer->narrow(folder, *warnings_);
    for (const Path& entry : folder.entries) visit(entry, false);
  }

  const Importer* find_importer(auto is_it) const {
    const auto found = std::ranges::find_if(importers_, is_it);
    return found != importers_.end() ? *found : nullptr;
  }

  const Importer* find_by_name(const Path& path) const {
    return find_importer(
        [&](const Importer* one) { return one->claims_name(path.filename().native()); });
  }

  /// A database that cannot be opened may have been a profile. Whether that matters is known only
  /// once it is to be read, so it goes to an importer all the same.
  const Importer* find_for_unknown(const FileHead& head) const {
    const Importer* named = find_by_name(head.path());
    if (!head.is_database() || (named != nullptr && named->traits().is_database)) return named;
    return find_importer(
        [&](const Importer* one) { return head.is_damaged() && one->traits().is_database; });
  }

  void visit_file(Source source) {
    const FileHead head(source.file());
    const Importer* importer = find_importer([&](const Importer* one) { return one->probe(head); });
    if (importer == nullptr) importer = find_for_unknown(head);
    if (importer == nullptr) {
      if (source.is_explicit) skip(source, "not in a format that stepwatch reads");
    } else if (source.path.extension() == ".tmp" && !source.is_explicit) {
      skip(source, "still being written");
    } else {
      source.importer = importer->traits().name;
      describe(source);
      sources_.push_back(std::move(source));
    }
  }

  void describe(Source& source) const {
    Surroundings& around = source.surroundings;
    around.named_rank = rank_named_in(source.path.filename().native());
    for (const Importer* importer : importers_) importer->describe(source);
    const Path folder =
        around.capture_folder.empty()
            ? fs::absolute(source.file().location()).lexically_normal().parent_path()
            : around.capture_folder;
    // A folder such as slow_rank5 names an experiment, not the rank of all that is in it.
    if (const std::string name = folder.filename();
        !around.named_rank && name.starts_with("rank")) {
      around.named_rank = rank_named_in(name);
    }
  }

  void skip(const Source& source, std::string_view cause) {
    warnings_->add(Problem::kSkippedFile, Error(source.path, cause).what());
  }

  Path base_;
  Importers importers_;
  Warnings* warnings_;
  std::set<std::pair<dev_t, ino_t>> seen_;  // Ends loops of links, and drops files named twice.
  std::vector<Source> sources_;
};

}  // namespace

bool comes_naturally_before(const Path& a, const Path& b) {
  return ::strverscmp(a.c_str(), b.c_str()) < 0;
}

std::vector<Source> discover(std::span<const Path> paths, Warnings& warnings, const Path& base,
                             Importers importers) {
  Walker walker(base, importers, warnings);
  for (const Path& path : paths) walker.visit(path, true);
  std::vector<Source> sources = walker.take();
  settle(sources);
  return sources;
}

void settle(std::vector<Source>& sources) {
  // After `> DIR/summary.json`, the shell has already put an empty file among the inputs.
  std::erase_if(sources, [](const Source& source) {
    std::error_code ignored;
    return source.size == 0 && fs::equivalent(source.file().location(), "/proc/self/fd/1", ignored);
  });
  for (Source& source : sources) source.is_alone = sources.size() == 1;
}

void choose_run(std::vector<Source>& sources, const RunChoice& choice, Warnings& warnings) {
  for (const Importer* importer : all_importers()) importer->choose(sources, choice, warnings);
}

}  // namespace stepwatch
