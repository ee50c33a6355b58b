#pragma once

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>

namespace stepwatch {

using Path = std::filesystem::path;
using FileHandle = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// A file read from start to end. Failures throw Error.
class InputFile {
 public:
  explicit InputFile(Path path);

  /// Fills `buffer`, or less of it at the end of the file.
  std::size_t read(std::span<char> buffer);

 private:
  Path path_;
  FileHandle file_;
};

/// The first `most` bytes of a file.
std::string read_start(const Path& path, std::size_t most);

/// Buffered text on its way to a file or a standard stream. Failures throw Error.
class TextSink {
 public:
  TextSink(std::FILE* file, Path name) : file_(file), name_(std::move(name)) {}

  void write(std::string_view text);
  void flush();

 private:
  std::FILE* file_;
  Path name_;
};

/// A file that appears whole or not at all: write to `temporary()`, then `commit()`.
class PendingFile {
 public:
  explicit PendingFile(const Path& destination);
  PendingFile(const PendingFile&) = delete;
  PendingFile& operator=(const PendingFile&) = delete;
  ~PendingFile();

  const Path& temporary() const { return temporary_; }
  void commit();

 private:
  Path destination_;
  Path temporary_;
};

/// Writes a file through PendingFile; a pipe or device is written directly, and an empty path
/// means standard output.
void write_text(const Path& destination, const std::function<void(TextSink&)>& write);

/// Creates a folder and its parents, unless it exists.
void make_folder(const Path& folder);

}  // namespace stepwatch
