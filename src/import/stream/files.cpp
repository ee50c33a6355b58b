#include "import/stream/files.h"

#include <fmt/format.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <optional>
#include <system_error>
#include <utility>

#include "base/error.h"
#include "base/wire.h"
#include "import/stream/archive.h"
#include "import/stream/unpacker.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

FileStatus describe_node(const struct stat& status) {
  return {S_ISDIR(status.st_mode), static_cast<std::uintmax_t>(status.st_size),
          wire::encode(std::pair(status.st_dev, status.st_ino)),
          wire::encode(std::tuple(status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec))};
}

/// A path that leads into an archive.
struct PackedPath {
  Path archive_name;
  FileStatus archive_status;
  std::shared_ptr<const Archive> archive;
  /// Empty for the archive itself.
  std::string inner;

  const Archive::Member& member() const {
    const Archive::Member* found = archive->find(inner);
    if (found == nullptr) throw Error(archive_name / inner, "the archive has no such file");
    if (found->is_dangling)
      throw Error(archive_name / inner, "a link to a file outside its archive");
    return *found;
  }
};

/// Empty if no file lies on the way to `path`, as for an ordinary one.
std::optional<PackedPath> find_archive(const InputPath& path) {
  struct stat status = {};
  InputPath outer = path;
  Path inner;
  while (::stat(outer.location().c_str(), &status) != 0) {
    if (errno != ENOTDIR || !outer.name.has_parent_path()) return std::nullopt;
    const Path last = outer.name.filename();
    if (last != ".") inner = inner.empty() ? last : last / inner;
    outer.name = outer.name.parent_path();
  }
  if (outer.name == path.name) return std::nullopt;
  if (!S_ISREG(status.st_mode) || !is_archive(start_of(outer).bytes)) return std::nullopt;
  const FileStatus node = describe_node(status);
  return PackedPath{outer.name, node, Archive::open(outer, node.size, node.node + node.identity),
                    inner.string()};
}

InputPath inside(const InputPath& folder) { return {folder.name / ".", folder.base}; }

class FileStream final : public ByteStream {
 public:
  explicit FileStream(const InputPath& file) : file_(file) {}

  std::size_t read(std::span<char> buffer) override { return file_.read(buffer); }
  bool was_cut() const override { return false; }

 private:
  InputFile file_;
};

class ReportingStream final : public ByteStream {
 public:
  ReportingStream(std::unique_ptr<ByteStream> inner, ProgressSink on_progress)
      : inner_(std::move(inner)), on_progress_(std::move(on_progress)) {}

  std::size_t read(std::span<char> buffer) override {
    const std::size_t length = inner_->read(buffer);
    on_progress_(length);
    return length;
  }
  bool was_cut() const override { return inner_->was_cut(); }

 private:
  std::unique_ptr<ByteStream> inner_;
  ProgressSink on_progress_;
};

std::shared_ptr<const Path> make_place_for_copy(const Path& name) {
  std::error_code error;
  std::string folder = fs::temp_directory_path(error) / "stepwatch-XXXXXX";
  if (error || ::mkdtemp(folder.data()) == nullptr) {
    throw Error(name,
                fmt::format("cannot unpack it under TMPDIR: {}",
                            error ? error.message() : std::generic_category().message(errno)));
  }
  return {new Path(Path(folder) / "unpacked"), [](const Path* copy) {
            const std::unique_ptr<const Path> owned(copy);
            std::error_code ignored;
            fs::remove_all(copy->parent_path(), ignored);
          }};
}

void unpack(const InputPath& file, const Path& copy) {
  const std::uintmax_t packed = status_of(file).size;
  const auto stream = decompress(open_bytes(file), file.name);
  write_text(copy, [&](TextSink& sink) {
    std::string block(std::size_t{1} << 18, '\0');
    for (std::uint64_t total = 0, length = 1; length > 0;) {
      length = stream->read(block);
      check_expansion(total += length, packed, file.name);
      sink.write({block.data(), length});
    }
  });
  if (stream->was_cut()) throw Error(file.name, "the compressed data ends early");
}

}  // namespace

FileStatus status_of(const InputPath& file) {
  struct stat status = {};
  if (::stat(file.location().c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode) || S_ISREG(status.st_mode)) return describe_node(status);
    throw Error(file.name, "not a plain file or a folder");
  }
  const std::string cause = std::generic_category().message(errno);
  const auto packed = find_archive(file);
  if (!packed) throw Error(file.name, cause);
  FileStatus result = packed->archive_status;

  result.is_folder = packed->archive->find(packed->inner) == nullptr &&
                     (packed->inner.empty() || !packed->archive->list(packed->inner).empty());
  result.node +=
      result.is_folder ? '/' + packed->inner : '#' + std::to_string(packed->member().position);
  if (result.is_folder) return result;
  result.size = packed->member().size;
  result.packing = {packed->archive_name, packed->member().position};
  return result;
}

bool is_file(const InputPath& file) {
  try {
    return !status_of(file).is_folder;
  } catch (const Error&) {
    return false;
  }
}

std::vector<Path> list_folder(const InputPath& folder) {
  std::vector<Path> names;
  if (const auto packed = find_archive(inside(folder))) {
    names = packed->archive->list(packed->inner);
  } else {
    std::error_code error;
    for (fs::directory_iterator entry(folder.location(), error), end; entry != end;
         entry.increment(error)) {
      names.push_back(entry->path().filename());
    }
    if (error) throw Error(folder.name, error.message());
  }
  for (Path& name : names) name = folder.name / name;
  return names;
}

bool is_cut_archive(const InputPath& archive) {
  const auto packed = find_archive(inside(archive));
  return packed && packed->archive->was_cut();
}

FileStart start_of(const InputPath& file) {
  if (const auto packed = find_archive(file)) return packed->member().start;
  return read_file_start(std::make_unique<FileStream>(file), file.name);
}

std::unique_ptr<ByteStream> open_bytes(const InputPath& file, ProgressSink on_progress) {
  const auto packed = find_archive(file);
  std::unique_ptr<ByteStream> bytes = packed ? packed->archive->read(packed->member(), file.name)
                                             : std::make_unique<FileStream>(file);
  if (!on_progress) return bytes;
  return std::make_unique<ReportingStream>(std::move(bytes), std::move(on_progress));
}

InputPath on_disk(const InputPath& file) {
  if (!find_archive(file) && !start_of(file).is_compressed) return file;
  InputPath unpacked = file;
  unpacked.copy = make_place_for_copy(file.name);
  unpack(file, *unpacked.copy);
  for (const char* suffix : {"-wal", "-journal"}) {
    const InputPath log(Path(file.name).concat(suffix), file.base);
    if (is_file(log)) unpack(log, Path(*unpacked.copy).concat(suffix));
  }
  return unpacked;
}

}  // namespace stepwatch
