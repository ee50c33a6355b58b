#pragma once

#include <atomic>

/// Touching a mapped file beyond its end raises SIGBUS, and anyone may truncate a recording. For
/// such a block, a handler puts plain memory in its place. Every other SIGBUS goes where it would
/// have gone.
namespace stepwatch::recorder::bus_errors {

/// One block of a file in memory, which is protected while this lives.
class Protection {
 public:
  /// `is_lost` is set when the block has been replaced, and must outlive this.
  explicit Protection(std::atomic<bool>& is_lost) noexcept : is_lost_(&is_lost) {}
  Protection(const Protection&) = delete;
  Protection& operator=(const Protection&) = delete;
  ~Protection() { release(); }

  /// Throws std::bad_alloc.
  void protect(void* block);
  void release() noexcept;

  struct Slot;

 private:
  std::atomic<bool>* is_lost_;
  Slot* slot_ = nullptr;
};

/// Takes all faults of a mapped block in one go. Returns false if a store would raise SIGBUS.
bool populate(void* block) noexcept;

/// False once the host has installed a handler of its own, as Python's faulthandler does.
bool is_handler_first() noexcept;
/// Needs the control mutex.
void put_handler_first() noexcept;

}  // namespace stepwatch::recorder::bus_errors
