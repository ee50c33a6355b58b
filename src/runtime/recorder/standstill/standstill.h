#pragma once

#include <cstdint>
#include <string_view>

#include "runtime/recorder/session.h"

/// What a process leaves behind when it stands still or fails.
namespace stepwatch::recorder::standstill {

using Callback = void (*)();
void set_callback(Callback callback) noexcept;

/// Does nothing in a process that has recorded nothing else, such as a launcher.
void note(recording::Note kind, std::string_view text) noexcept;

/// Runs the callback once the thread of a step has recorded nothing for longer than any step has
/// taken, and then ever more rarely.
class Watch {
 public:
  /// Called often, on one thread.
  void poll(const Session& session, bool is_asked);

 private:
  recording::Ticks step_began_ = 0;
  std::uint64_t position_ = 0;
  /// In monotonic nanoseconds.
  std::int64_t moved_at_ = 0;
  /// How long it had stood still at the last call.
  double called_after_ = 0;
};

}  // namespace stepwatch::recorder::standstill
