#include "output/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/text.h"
#include "base/units.h"

namespace stepwatch {
namespace {

using namespace std::chrono_literals;

// There is nowhere to report a failure to write here.
void emit(std::string_view text) {
  static_cast<void>(std::fwrite(text.data(), 1, text.size(), stderr));
}

void print_labelled(std::string_view label, Emphasis emphasis, std::string_view message) {
  emit(fmt::format("{} {}\n", Terminal::detect(STDERR_FILENO).paint(label, emphasis),
                   to_printable(message)));
}

}  // namespace

void print_warnings(std::span<const Warning> warnings) {
  for (const auto& [code, count, message] : warnings) {
    const std::string times = count > 1 ? fmt::format(" x{}", format_count(count)) : "";
    print_labelled(fmt::format("warning [{}{}]:", code, times), Emphasis::kWarning, message);
  }
}

void print_error(std::string_view message) { print_labelled("error:", Emphasis::kError, message); }

void print_note(std::string_view message) { emit(to_printable(message) + '\n'); }

ProgressBar::ProgressBar(std::uintmax_t total_bytes, std::string_view activity)
    : terminal_(Terminal::detect(STDERR_FILENO)),
      activity_(activity),
      total_(std::max<std::uintmax_t>(total_bytes, 1)),
      next_draw_(Clock::now() + 300ms) {}

ProgressBar::~ProgressBar() {
  if (is_drawn_) emit(fmt::format("\r{:{}}\r", "", std::min<std::size_t>(terminal_.width - 1, 60)));
}

void ProgressBar::advance(std::uintmax_t bytes) {
  if (!terminal_.is_interactive) return;
  const std::scoped_lock lock(mutex_);
  done_ = std::min(total_, done_ + bytes);
  if (Clock::now() < next_draw_) return;
  next_draw_ = Clock::now() + 100ms;
  const std::size_t length = std::min<std::size_t>(terminal_.width - 17, 40);
  emit(fmt::format("\r{} [{:<{}}] {:3}%", activity_, std::string(length * done_ / total_, '#'),
                   length, 100 * done_ / total_));
  is_drawn_ = true;
}

}  // namespace stepwatch
