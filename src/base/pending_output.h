#pragma once

#include <cstdint>
#include <filesystem>

namespace stepwatch {

/// A file or folder that appears whole or not at all: fill `temporary()`, then `commit()`.
class PendingOutput {
 public:
  enum class Kind : std::uint8_t { kFile, kFolder };

  /// A file replaces one that is there, but a folder only fills an empty one. Throws Error.
  explicit PendingOutput(const std::filesystem::path& destination, Kind kind = Kind::kFile);
  PendingOutput(const PendingOutput&) = delete;
  PendingOutput& operator=(const PendingOutput&) = delete;
  ~PendingOutput();

  const std::filesystem::path& temporary() const { return temporary_; }
  void commit();

  /// Whether the process has one. Safe in a signal handler.
  static bool exists();

 private:
  /// Comes first, so that it spans the life of the temporary.
  struct Count {
    Count();
    Count(const Count&) = delete;
    Count& operator=(const Count&) = delete;
    ~Count();
  } count_;
  std::filesystem::path destination_;
  std::filesystem::path temporary_;
  bool fills_folder_ = false;
};

}  // namespace stepwatch
