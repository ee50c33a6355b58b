#pragma once

#include <chrono>
#include <cstdint>
#include <mutex>
#include <span>
#include <string_view>

#include "base/warnings.h"
#include "output/text/terminal.h"

/// What goes to standard error.
namespace stepwatch {

void print_warnings(std::span<const Warning> warnings);
void print_error(std::string_view message);
void print_note(std::string_view message);

/// A bar that appears on a terminal once the work has taken a moment, and leaves no trace.
class ProgressBar {
 public:
  /// `activity` is a word of seven letters.
  explicit ProgressBar(std::uintmax_t total_bytes, std::string_view activity = "Reading");
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// May be called from any thread.
  void advance(std::uintmax_t bytes);

 private:
  using Clock = std::chrono::steady_clock;

  Terminal terminal_;
  std::string_view activity_;
  std::uintmax_t total_;
  std::mutex mutex_;
  std::uintmax_t done_ = 0;
  Clock::time_point next_draw_;
  bool is_drawn_ = false;
};

}  // namespace stepwatch
