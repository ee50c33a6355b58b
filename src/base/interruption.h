#pragma once

#include <atomic>
#include <exception>

namespace stepwatch {

/// Ends work that has been asked to stop. It is no Error, so nothing takes it for a bad file.
class Interrupted : public std::exception {
 public:
  const char* what() const noexcept override { return "interrupted"; }
};

/// No std::stop_source, since a signal handler must be able to set it.
using StopFlag = std::atomic<bool>;

/// While this lives, `flag` can stop the work of this thread and of its `parallel_for`.
class Interruptible {
 public:
  explicit Interruptible(const StopFlag* flag);
  Interruptible(const Interruptible&) = delete;
  Interruptible& operator=(const Interruptible&) = delete;
  ~Interruptible();

  /// Null if nothing can stop this thread's work.
  static const StopFlag* current();

 private:
  const StopFlag* outer_;
};

/// Throws Interrupted if this thread's work should stop. Cheap enough for each row of a table.
void check_interruption();

}  // namespace stepwatch
