#include "import/discover.h"

#include <algorithm>
#include <cstring>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/interruption.h"
#include "base/text.h"
#include "import/naming.h"
#include "import/stream/archive.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

bool is_named_archive(const Path& path) {
  const Path name = ascii_lowercase(without_compression_suffix(path.filename().native()));
  // A checkpoint such as model.pth.tar is seldom a tar.
  return is_any_of(name.extension().native(),
                   {".zip", ".tar", ".tgz", ".tzst", ".txz", ".tbz", ".tbz2"}) &&
         !is_any_of(name.stem().extension().native(), {".pt", ".pth"});
}

class Walker {
 public:
  Walker(Path base, Importers importers, Warnings& warnings)
      : base_(std::move(base)), importers_(importers), warnings_(&warnings) {}

  void visit(const Path& path, bool is_explicit) {
    check_interruption();
    const InputPath file(path, base_);
    try {
      const FileStatus status = status_of(file);
      if (!seen_.insert(status.node).second) return;
      if (status.is_folder) return visit_folder(file);
      visit_file({.path = path,
                  .size = status.size,
                  .identity = status.identity,
                  .is_explicit = is_explicit,
                  .packing = status.packing,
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
           (find_by_name(file.name) != nullptr || is_named_archive(file.name) ||
            fs::is_directory(file.location(), ignored));
  }

  static std::vector<Path> list(const InputPath& folder) {
    std::vector<Path> entries = list_folder(folder);
    std::erase_if(entries,
                  [](const Path& entry) { return entry.filename().native().starts_with('.'); });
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
    Folder folder{whole, list(path), search};
    for (const Importer* importer : importers_) importer->narrow(folder, *warnings_);
    for (const Path& entry : folder.entries) visit(entry, false);
  }

  const Importer* find_importer(auto is_it) const {
    const auto found = std::ranges::find_if(importers_, is_it);
    return found != importers_.end() ? *found : nullptr;
  }

  const Importer* find_by_name(const Path& path) const {
    const std::string name(without_compression_suffix(path.filename().native()));
    return find_importer([&](const Importer* one) { return one->claims_name(name); });
  }

  /// A database that cannot be opened may have been a profile. Whether that matters is known only
  /// once it is to be read, so it goes to an importer all the same.
  const Importer* find_for_unknown(const FileHead& head) const {
    if (!head.is_database()) return find_by_name(head.path());
    return find_importer(
        [&](const Importer* one) { return head.is_damaged() && one->traits().is_database; });
  }

  const Importer* find_for_file(const FileHead& head) const {
    // Listing a database's tables means opening it twice, or even unpacking it twice.
    if (head.is_database()) {
      const Importer* named = find_by_name(head.path());
      if (named != nullptr && named->traits().is_database) return named;
    }
    const Importer* importer = find_importer([&](const Importer* one) { return one->probe(head); });
    return importer != nullptr ? importer : find_for_unknown(head);
  }

  void visit_archive(const Source& archive, const FileHead& head) {
    if (!is_archive(head.start())) throw Error(archive.path, "not a zip or tar file, or damaged");
    if (!archive.packing.archive.empty())
      throw Error(archive.path, "an archive inside an archive; unpack the outer one");
    visit_folder(archive.file());
    if (is_cut_archive(archive.file()))
      warnings_->add(Problem::kCutShort, Error(archive.path, "the archive ends early").what());
  }

  void visit_file(Source source) {
    const FileHead head(source.file());
    // PyTorch's checkpoints are zip files too, so for those a name counts.
    const bool may_be_archive = source.is_explicit || !head.start().starts_with("PK") ||
                                is_named_archive(source.path) ||
                                find_by_name(source.path) != nullptr;
    if (may_be_archive && is_archive(head.start())) return visit_archive(source, head);
    const Importer* importer = find_for_file(head);
    if (is_named_archive(source.path) && (importer == nullptr || head.start().empty()))
      return visit_archive(source, head);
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
    around.replica = replica_named_in(source.path.filename().native());
    if (!around.replica) around.replica = replica_named_in(folder.filename().native());
  }

  void skip(const Source& source, std::string_view cause) {
    warnings_->add(Problem::kSkippedFile, Error(source.path, cause).what());
  }

  Path base_;
  Importers importers_;
  Warnings* warnings_;
  std::set<std::string> seen_;  // Ends loops of links, and drops files named twice.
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
