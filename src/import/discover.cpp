#include "import/discover.h"

#include <algorithm>
#include <cstring>
#include <optional>
#include <set>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/parallel.h"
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

/// What a path has turned out to be.
struct Entry {
  enum class Kind : std::uint8_t { kFile, kFolder, kArchive };

  Kind kind = Kind::kFile;
  /// As in FileStatus. Empty if there is none.
  std::string node;
  /// Of a file in an archive, until its turn. Each thread would unpack the archive from its start.
  std::optional<Source> unopened;
  /// Of a file that an importer reads.
  std::optional<Source> source;
  Warnings warnings;
};

class Walker {
 public:
  Walker(Path base, Importers importers, Warnings& warnings)
      : base_(std::move(base)), importers_(importers), warnings_(&warnings) {}

  /// Looking into a file is mostly waiting for its disk or server, so many share the threads.
  void visit(std::span<const Path> paths, bool is_explicit) {
    std::vector<Entry> entries(paths.size());
    spread(paths.size(), [&](std::size_t i) {
      const InputPath file(paths[i], base_);
      attempt(file, is_explicit, entries[i].warnings,
              [&] { look_at(file, is_explicit, entries[i]); });
    });
    for (std::size_t i = 0; i < paths.size(); ++i) {
      const InputPath file(paths[i], base_);
      attempt(file, is_explicit, *warnings_, [&] { add(file, std::move(entries[i])); });
    }
  }

  std::vector<Source> take() { return std::move(sources_); }

 private:
  void attempt(const InputPath& file, bool is_explicit, Warnings& warnings, auto work) const {
    try {
      work();
    } catch (const Error& error) {
      if (is_explicit || would_be_missed(file))
        warnings.add(Problem::kUnreadableFile, error.what());
    }
  }

  void add(const InputPath& path, Entry entry) {
    if (!entry.node.empty() && !seen_.insert(std::move(entry.node)).second) return;
    if (entry.unopened) look_into(std::move(*entry.unopened), entry);
    warnings_->merge(entry.warnings);
    if (entry.source) sources_.push_back(std::move(*entry.source));
    if (entry.kind == Entry::Kind::kFolder) visit_folder(path);
    if (entry.kind == Entry::Kind::kArchive) visit_archive(path);
  }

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
      visit(std::span(&entry, 1), false);
      return sources_.size() > before;
    };
    const Path whole = fs::absolute(path.location() / "x").lexically_normal().parent_path();
    Folder folder{whole, list(path), search};
    for (const Importer* importer : importers_) importer->narrow(folder, *warnings_);
    visit(folder.entries, false);
  }

  void visit_archive(const InputPath& archive) {
    visit_folder(archive);
    if (is_cut_archive(archive))
      warnings_->add(Problem::kCutShort, Error(archive.name, "the archive ends early").what());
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

  void look_at(const InputPath& file, bool is_explicit, Entry& entry) const {
    const FileStatus status = status_of(file);
    entry.node = status.node;
    if (status.is_folder) entry.kind = Entry::Kind::kFolder;
    if (status.is_folder || seen_.contains(entry.node)) return;
    Source source{.path = file.name,
                  .size = status.size,
                  .identity = status.identity,
                  .is_explicit = is_explicit,
                  .packing = status.packing,
                  .base = base_};
    if (source.packing.archive.empty()) return look_into(std::move(source), entry);
    entry.unopened = std::move(source);
  }

  static void take_for_archive(const Source& archive, const FileHead& head, Entry& entry) {
    if (!is_archive(head.start())) throw Error(archive.path, "not a zip or tar file, or damaged");
    if (!archive.packing.archive.empty())
      throw Error(archive.path, "an archive inside an archive; unpack the outer one");
    entry.kind = Entry::Kind::kArchive;
  }

  void look_into(Source source, Entry& entry) const {
    const FileHead head(source.file());
    // PyTorch's checkpoints are zip files too, so for those a name counts.
    const bool may_be_archive = source.is_explicit || !head.start().starts_with("PK") ||
                                is_named_archive(source.path) ||
                                find_by_name(source.path) != nullptr;
    if (may_be_archive && is_archive(head.start())) return take_for_archive(source, head, entry);
    const Importer* importer = find_for_file(head);
    if (is_named_archive(source.path) && (importer == nullptr || head.start().empty()))
      return take_for_archive(source, head, entry);
    const auto skip = [&](std::string_view cause) {
      entry.warnings.add(Problem::kSkippedFile, Error(source.path, cause).what());
    };
    if (importer == nullptr) {
      if (source.is_explicit) skip("not in a format that stepwatch reads");
    } else if (source.path.extension() == ".tmp" && !source.is_explicit) {
      skip("still being written");
    } else {
      source.importer = importer->traits().name;
      describe(source);
      entry.source = std::move(source);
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
  walker.visit(paths, true);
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
