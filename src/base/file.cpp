#include "base/file.h"

#include <system_error>

#include <algorithm>
#include "base/error.h"
#include "base/interruption.h"
#include "base/pending_output.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

int close_file(std::FILE* file) { return std::fclose(file); }

TextSink sink_into(std::FILE* file, const Path& name) {
  return TextSink([file, name](std::string_view text) {
    if (std::fwrite(text.data(), 1, text.size(), file) != text.size())
      throw failure_to("write", name);
  });
}

void write_through(const Path& path, const Path& name,
                   const std::function<void(TextSink&)>& write) {
  FileHandle file(std::fopen(path.c_str(), "wbe"), close_file);
  if (!file) throw failure_to("write", name);
  TextSink sink = sink_into(file.get(), name);
  write(sink);
  if (close_file(file.release()) != 0) throw failure_to("write", name);
}

}  // namespace

InputFile::InputFile(const InputPath& file)
    : path_(file.name), file_(std::fopen(file.location().c_str(), "rbe"), close_file) {
  if (!file_) throw failure_to("open", path_);
}

std::size_t InputFile::read(std::span<char> buffer) {
  check_interruption();
  const std::size_t length = std::fread(buffer.data(), 1, buffer.size(), file_.get());
  if (std::ferror(file_.get()) != 0) throw failure_to("read", path_);
  return length;
}

void InputFile::seek(std::uint64_t offset) {
  if (::fseeko(file_.get(), static_cast<off_t>(offset), SEEK_SET) != 0)
    throw failure_to("read", path_);
}

std::string read_start(const InputPath& file, std::size_t most) {
  std::string start(most, '\0');
  start.resize(InputFile(file).read(start));
  return start;
}

bool has_vanished(const InputPath& file) {
  std::error_code error;
  return !fs::exists(fs::symlink_status(file.location(), error)) &&
         error == std::errc::no_such_file_or_directory;
}

bool is_under(const Path& path, const Path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

void TextSink::write(std::string_view text) {
  check_interruption();
  if (text.empty()) return;
  take_(text);
}

void write_text(const Path& destination, const std::function<void(TextSink&)>& write) {
  std::error_code ignored;
  if (destination.empty() || destination == "/dev/stdout") {
    const Path name = "standard output";
    TextSink sink = sink_into(stdout, name);
    write(sink);
    if (std::fflush(stdout) != 0) throw failure_to("write", name);
  } else if (fs::is_other(destination, ignored)) {
    write_through(destination, destination, write);
  } else {
    PendingOutput pending(destination);
    write_through(pending.temporary(), destination, write);
    pending.commit();
  }
}

FileSet::FileSet() = default;

FileSet::~FileSet() {
  files_.clear();
  // This leaves a folder with anything in it.
  std::error_code ignored;
  for (; !new_folders_.empty(); new_folders_.pop_back()) fs::remove(new_folders_.back(), ignored);
}

void FileSet::add(const Path& path, const std::function<void(TextSink&)>& write) {
  std::error_code ignored;
  Path folder;
  for (const Path& part : path.parent_path()) {
    folder /= part;
    if (!fs::exists(fs::symlink_status(folder, ignored))) new_folders_.push_back(folder);
  }
  make_folder(path.parent_path());
  write_through(files_.emplace_back(std::make_unique<PendingOutput>(path))->temporary(), path,
                write);
  paths_.push_back(path);
}

std::vector<Path> FileSet::commit() {
  for (const auto& file : files_) file->commit();
  return paths_;
}

std::string collect_text(const std::function<void(TextSink&)>& write) {
  std::string text;
  TextSink sink([&text](std::string_view part) { text += part; });
  write(sink);
  return text;
}

void make_folder(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) throw failure_to("create this folder", folder, error);
}

}  // namespace stepwatch
