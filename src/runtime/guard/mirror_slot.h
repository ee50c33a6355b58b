#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "base/ids.h"

namespace stepwatch::guard {

/// One version of one rank's state, in a file in memory that outlasts the process.
///
/// A version has a stamp only while it is whole, at whatever moment its writer is killed. The
/// checksum comes later, so that no step has to wait for it.
class MirrorSlot {
 public:
  /// The step that comes next, and a number for the stretch of the job's history that led to it.
  /// Two ranks' versions belong together only if their stamps are equal.
  using Stamp = std::pair<StepId, std::int64_t>;

  /// Host memory, and its place in the slot.
  struct Part {
    std::span<const std::byte> bytes;
    std::size_t offset = 0;
  };

  /// Opens the file, or makes it for this user alone. Throws std::system_error.
  explicit MirrorSlot(std::string path);
  MirrorSlot(const MirrorSlot&) = delete;
  MirrorSlot& operator=(const MirrorSlot&) = delete;
  ~MirrorSlot();

  std::optional<Stamp> stamp() const;
  std::optional<std::uint64_t> checksum() const;
  std::span<std::byte> bytes() const;
  /// Keeps `bytes` mapped, even after the slot has grown or gone.
  std::shared_ptr<void> share() const { return mapping_; }

  /// Gives up the version, and makes room for one of `size`. The pages are taken now, so a lack of
  /// memory throws std::system_error and is no SIGBUS later.
  void clear(std::size_t size);
  /// Throws std::out_of_range if a part does not fit.
  void fill(std::span<const Part> parts);
  void commit(Stamp stamp);
  /// Takes the checksum, keeps it and returns it.
  std::uint64_t seal();
  /// Whether it is whole, can be read, and has not changed since it was sealed.
  bool is_intact() const;

 private:
  struct Header;

  Header& header() const;
  void map(std::size_t capacity);

  std::string path_;
  int file_;
  /// Of the file, with its header.
  std::size_t mapped_ = 0;
  std::shared_ptr<void> mapping_;
};

}  // namespace stepwatch::guard
