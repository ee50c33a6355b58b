#include "base/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include <cerrno>
#include <random>
#include <system_error>

#include "base/error.h"

namespace stepwatch {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const Path& path, std::string_view action,
                       std::error_code cause = {errno, std::generic_category()}) {
  throw Error(path, fmt::format("cannot {}: {}", action, cause.message()));
}

int close_file(std::FILE* file) { return std::fclose(file); }

void write_through(const Path& path, const Path& name,
                   const std::function<void(TextSink&)>& write) {
  FileHandle file(std::fopen(path.c_str(), "wbe"), close_file);
  if (!file) fail(name, "write");
  TextSink sink(file.get(), name);
  write(sink);
  if (close_file(file.release()) != 0) fail(name, "write");
}

}  // namespace

InputFile::InputFile(Path path)
    : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe"), close_file) {
  if (!file_) fail(path_, "open");
}

std::size_t InputFile::read(std::span<char> buffer) {
  const std::size_t length = std::fread(buffer.data(), 1, buffer.size(), file_.get());
  if (std::ferror(file_.get()) != 0) fail(path_, "read");
  return length;
}

std::string read_start(const Path& path, std::size_t most) {
  std::string start(most, '\0');
  start.resize(InputFile(path).read(start));
  return start;
}

void TextSink::write(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), file_) != text.size()) fail(name_, "write");
}

void TextSink::flush() {
  if (std::fflush(file_) != 0) fail(name_, "write");
}

PendingFile::PendingFile(const Path& destination) : destination_(destination) {
  std::error_code ignored;
  const fs::file_status existing = fs::status(destination, ignored);
  if (fs::exists(existing)) {
    if (!fs::is_regular_file(existing)) throw Error(destination, "exists and is not a plain file");
    destination_ = fs::canonical(destination);  // Replace the file, not a link to it.
  }
  temporary_ =
      destination_.parent_path() / fmt::format(".stepwatch-{:08x}.tmp", std::random_device{}());
  const int descriptor = ::open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (descriptor < 0) fail(destination, "write");
  ::close(descriptor);
  if (fs::exists(existing)) {
    fs::permissions(temporary_, existing.permissions() | fs::perms::owner_write, ignored);
  }
}

PendingFile::~PendingFile() {
  std::error_code ignored;
  if (!temporary_.empty()) fs::remove(temporary_, ignored);
}

void PendingFile::commit() {
  std::error_code error;
  fs::rename(temporary_, destination_, error);
  if (error) fail(destination_, "write", error);
  temporary_.clear();
}

void write_text(const Path& destination, const std::function<void(TextSink&)>& write) {
  std::error_code ignored;
  if (destination.empty() || destination == "/dev/stdout") {
    TextSink sink(stdout, "standard output");
    write(sink);
    sink.flush();
  } else if (fs::is_other(destination, ignored)) {
    write_through(destination, destination, write);
  } else {
    PendingFile pending(destination);
    write_through(pending.temporary(), destination, write);
    pending.commit();
  }
}

void make_folder(const Path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) fail(folder, "create this folder", error);
}

}  // namespace stepwatch
