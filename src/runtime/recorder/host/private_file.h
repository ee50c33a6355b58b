#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/machine.h"

namespace stepwatch::recorder {

[[noreturn]] void throw_errno(const std::string& what);

/// A file that stays clear of the host's descriptors. Failures throw std::system_error.
class PrivateFile {
 public:
  PrivateFile() = default;
  /// A new file is readable by its owner and group at most.
  PrivateFile(const std::string& path, int flags);
  PrivateFile(PrivateFile&& other) noexcept { *this = std::move(other); }
  PrivateFile& operator=(PrivateFile&& other) noexcept;
  ~PrivateFile() { close(); }

  /// Throws if the host has closed it, since the number may be one of its own files by now.
  int descriptor() const;
  bool is_open() const { return descriptor_ >= 0; }
  std::uint64_t size() const;
  std::optional<DiskSpace> space() const noexcept;
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  void close() noexcept;

 private:
  bool is_still_ours() const noexcept;

  int descriptor_ = -1;
  std::pair<std::uint64_t, std::uint64_t> identity_;
};

template <class T>
std::span<const std::byte> bytes_of(const T& object) {
  return std::as_bytes(std::span(&object, 1));
}

}  // namespace stepwatch::recorder
