#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <string>

namespace stepwatch::transport {

/// A short file of /proc or /sys, without its last newline. Empty if it cannot be read.
inline std::string read_system_file(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  std::array<char, 1024> buffer{};
  const ssize_t size = read(file, buffer.data(), buffer.size());
  close(file);
  std::string text(buffer.data(), size > 0 ? size : 0);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

}  // namespace stepwatch::transport
