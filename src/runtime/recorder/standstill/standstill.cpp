#include "runtime/recorder/standstill/standstill.h"

#include <algorithm>
#include <atomic>
#include <utility>

#include "runtime/recorder/recorder.h"

namespace stepwatch::recorder::standstill {
namespace {

constexpr std::size_t kLongestNote = std::size_t{16} << 10;
// Both come before `status` would call it a hang.
constexpr double kLeastStandstill = 3e9;
constexpr double kBeyondLongest = 1.5;
/// While there is no step to compare with.
constexpr double kLeastAtStart = 50e9;

constinit std::atomic<Callback> the_callback = nullptr;

}  // namespace

void set_callback(Callback callback) noexcept { the_callback = callback; }

void note(recording::Note kind, std::string_view text) noexcept {
  if (!has_session()) return;
  const Ticks time = now();
  text = text.substr(0, kLongestNote);
  for (std::size_t at = 0; at == 0 || at < text.size(); at += recording::kLongestName) {
    const std::string_view piece = text.substr(at, recording::kLongestName);
    with_lane(domains::kProcess, [&](Lane& lane) {
      lane.note(
          {time, kind, static_cast<std::uint16_t>(at), static_cast<std::uint16_t>(piece.size())},
          piece);
    });
  }
}

void Watch::poll(recording::Header& header, bool is_asked) {
  const recording::Anchor present = take_anchor();
  const recording::Anchor& first = header.first_anchor;
  if (observe(header.progress.state) != recording::State::kRecording) return;
  publish(header.pulse.seen_at, present.ticks);

  const Ticks began = observe(header.progress.step_began);
  if (std::exchange(step_began_, began) != began) called_at_ = 0;
  const double rate = static_cast<double>(present.monotonic - first.monotonic) /
                      static_cast<double>(std::max<Ticks>(1, present.ticks - first.ticks));
  const double lasted = rate * static_cast<double>(std::max(present.ticks, began) - began);
  const double longest = rate * static_cast<double>(observe(header.pulse.longest_step));
  const double due = std::max(
      {longest > 0 ? kLeastStandstill : kLeastAtStart, kBeyondLongest * longest, 2 * called_at_});
  const bool is_due = observe(header.progress.is_between_steps) == 0 && lasted > due;
  if (is_due) called_at_ = lasted;
  if (const Callback callback = the_callback; callback != nullptr && (is_due || is_asked))
    callback();
}

}  // namespace stepwatch::recorder::standstill
