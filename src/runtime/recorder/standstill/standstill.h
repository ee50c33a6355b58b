#pragma once

#include <cstdint>
#include <string_view>

#include "format/recording.h"

/// What a process leaves behind when it stands still or fails.
namespace stepwatch::recorder::standstill {

using Callback = void (*)();
void set_callback(Callback callback) noexcept;

/// Does nothing in a process that has recorded nothing else, such as a launcher.
void note(recording::Note kind, std::string_view text) noexcept;

/// Runs the callback once a step has lasted longer than any before, and then ever more rarely.
class Watch {
 public:
  /// Called often, on one thread.
  void poll(recording::Header& header, bool is_asked);

 private:
  recording::Ticks step_began_ = 0;
  /// In nanoseconds since the step began.
  double called_at_ = 0;
};

}  // namespace stepwatch::recorder::standstill
