#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace stepwatch {

class PendingOutput;

using Path = std::filesystem::path;
using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// A file to read. Messages call it `name`, as the user did, even where that is relative to a
/// folder other than this process's.
struct InputPath {
  // NOLINTNEXTLINE(*-explicit-*): any path is one.
  InputPath(Path given, Path relative_to = {})
      : name(std::move(given)), base(std::move(relative_to)) {}

  Path name;
  /// Empty for the working folder.
  Path base;
  /// Set for a file that had to be unpacked. The copy lasts as long as anyone points to it.
  std::shared_ptr<const Path> copy;

  Path location() const { return copy ? *copy : base / name; }
  InputPath sibling(const Path& other) const { return {name.parent_path() / other, base}; }
};

/// A file read from start to end. Failures throw Error.
class InputFile {
 public:
  explicit InputFile(const InputPath& file);

  /// Fills `buffer`, or less of it at the end of the file.
  std::size_t read(std::span<char> buffer);
  void seek(std::uint64_t offset);

 private:
  Path path_;
  FileHandle file_;
};

/// The first `most` bytes of a file.
std::string read_start(const InputPath& file, std::size_t most);

/// Whether there is no such file or link any more.
bool has_vanished(const InputPath& file);

/// Whether `path` is `folder` or lies below it, going by their names alone.
bool is_under(const Path& path, const Path& folder);

/// Text on its way to a file, a standard stream or a string. Failures throw Error.
class TextSink {
 public:
  explicit TextSink(std::function<void(std::string_view)> take) : take_(std::move(take)) {}

  void write(std::string_view text);

 private:
  std::function<void(std::string_view)> take_;
};

/// Writes a file through PendingOutput; a pipe or device is written directly, and an empty path
/// means standard output.
void write_text(const Path& destination, const std::function<void(TextSink&)>& write);

/// Files that appear together or not at all, in folders that are made as they are needed.
class FileSet {
 public:
  FileSet();
  FileSet(const FileSet&) = delete;
  FileSet& operator=(const FileSet&) = delete;
  ~FileSet();

  void add(const Path& path, const std::function<void(TextSink&)>& write);
  /// Returns the paths.
  std::vector<Path> commit();

 private:
  /// Outermost first.
  std::vector<Path> new_folders_;
  std::vector<Path> paths_;
  std::vector<std::unique_ptr<PendingOutput>> files_;
};

std::string collect_text(const std::function<void(TextSink&)>& write);

/// Creates a folder and its parents, unless it exists.
void make_folder(const Path& folder);

}  // namespace stepwatch
