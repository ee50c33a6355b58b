#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace stepwatch::guard {

/// Finds the greatest of the values of one host's ranks, in shared memory.
///
/// There are two votes in every step. Over sockets each also has to wake a thread of gloo, which
/// takes milliseconds while the cores are busy.
class HostVote {
 public:
  /// Each member opens the same new file, which may then be removed. Throws std::system_error.
  HostVote(const std::string& path, std::size_t member, std::size_t members);
  HostVote(const HostVote&) = delete;
  HostVote& operator=(const HostVote&) = delete;
  ~HostVote();

  void cast(std::int64_t value);
  /// Empty unless all have cast theirs within `limit`. Throws if one never will.
  std::optional<std::int64_t> result(std::chrono::nanoseconds limit) const;
  /// Makes every member's unfinished vote throw. For any thread.
  void break_off() const;
  /// Whether it has ended without breaking off first.
  bool has_died(std::size_t member) const;

 private:
  struct MemberSlot;

  MemberSlot& slot(std::size_t member) const;
  void wake_all() const;

  std::size_t member_;
  std::size_t members_;
  std::uint64_t round_ = 0;
  /// A lock on its own byte of the file shows that a member lives. Forked children hold none.
  int file_;
  std::shared_ptr<void> mapping_;
};

}  // namespace stepwatch::guard
