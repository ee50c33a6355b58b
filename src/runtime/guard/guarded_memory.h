#pragma once

#include <atomic>
#include <csignal>
#include <cstdint>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "runtime/guard/fault.h"

namespace stepwatch::guard {

/// Wall time, which is the clock of a rank whose device has none.
Micros host_time() noexcept;

struct BusError {
  Cause cause = Cause::kSigbus;
  std::uintptr_t address = 0;
  Micros time = 0;
};

/// Host memory in which a SIGBUS is survived: the page is replaced by zeros, and the fault kept for
/// `take`. Any other SIGBUS goes to the handler from before the first of these was made.
///
/// For one thread at a time, though the fault may be in any.
class GuardedMemory {
 public:
  /// From the first address up to the second.
  using Range = std::pair<std::uintptr_t, std::uintptr_t>;

  /// Throws if too many exist.
  GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;
  ~GuardedMemory();

  /// In place of the ranges so far.
  void guard(std::vector<Range> ranges);
  /// Reads from each page, so that all that are lost show now.
  void touch() const;

  bool has_fault() const { return consumed_ != 0 || poisoned_ != 0; }
  /// The first fault of each kind since the last call.
  std::vector<BusError> take();

 private:
  static void handle(int signal, siginfo_t* info, void* context);
  bool absorb(const siginfo_t& info) noexcept;

  /// In order, and no two touch.
  std::unique_ptr<const std::vector<Range>> ranges_;
  std::atomic<const std::vector<Range>*> published_ = nullptr;
  std::atomic<std::uintptr_t> consumed_ = 0;
  std::atomic<std::uintptr_t> poisoned_ = 0;
  std::atomic<Micros> poisoned_at_ = 0;
};

}  // namespace stepwatch::guard
