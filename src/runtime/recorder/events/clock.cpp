#include "runtime/recorder/events/clock.h"

#include <limits>
#include <string>

#include "base/machine.h"
#include "format/environment.h"

namespace stepwatch::recorder {

void choose_clock() {
  static const bool is_usable =
      environment::get(environment::kClock) != "monotonic" && is_cycle_counter_stable();
  activity::set(activity::kCycleCounter, is_usable);
}

recording::Anchor take_anchor() noexcept {
  // Of a few tries, the quickest is the one that was not interrupted.
  recording::Anchor best;
  Ticks shortest = std::numeric_limits<Ticks>::max();
  for (int attempt = 0; attempt < 4; ++attempt) {
    const Ticks before = now();
    const std::int64_t monotonic = read_clock(CLOCK_MONOTONIC);
    const Ticks between = now();
    const std::int64_t wall = read_clock(CLOCK_REALTIME);
    const Ticks length = now() - before;
    if (length >= shortest) continue;
    shortest = length;
    best = {before + (between - before) / 2, monotonic, wall};
  }
  if (!activity::has(activity::kCycleCounter)) best.ticks = best.monotonic;
  best.check = best.checksum();
  return best;
}

}  // namespace stepwatch::recorder
