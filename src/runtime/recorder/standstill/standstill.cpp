#include "runtime/recorder/standstill/standstill.h"

#include <algorithm>
#include <atomic>

#include "runtime/recorder/events/steps.h"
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

void Watch::poll(const Session& session, bool is_asked) {
  recording::Header& header = session.header();
  const recording::Anchor present = take_anchor();
  const recording::Anchor& first = header.first_anchor;
  if (observe(header.progress.state) != recording::State::kRecording) return;
  publish(header.pulse.seen_at, present.ticks);

  const Ticks began = observe(header.progress.step_began);
  const bool is_in_step = observe(header.progress.is_between_steps) == 0;
  const std::uint64_t position = is_in_step ? session.position_of(steps::latest_lane()) : 0;
  if (!is_in_step || began != step_began_ || position != position_) {
    step_began_ = began;
    position_ = position;
    moved_at_ = present.monotonic;
    called_after_ = 0;
  }
  const double rate = static_cast<double>(present.monotonic - first.monotonic) /
                      static_cast<double>(std::max<Ticks>(1, present.ticks - first.ticks));
  const double longest = rate * static_cast<double>(observe(header.pulse.longest_step));
  const auto still = static_cast<double>(present.monotonic - moved_at_);
  const bool is_due = still > std::max({longest > 0 ? kLeastStandstill : kLeastAtStart,
                                        kBeyondLongest * longest, 2 * called_after_});
  if (is_due) called_after_ = still;
  if (const Callback callback = the_callback; callback != nullptr && (is_due || is_asked))
    callback();
}

}  // namespace stepwatch::recorder::standstill
