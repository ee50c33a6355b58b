#include "runtime/recorder/levels/activity.h"

#include "stepwatch/stepwatch.h"

// The loader may bind several copies of the library to one of these, so it is only a hint for the
// header's inline functions, and each copy goes by its own bits.
unsigned stepwatch_active = STEPWATCH_ACTIVE_LAUNCHES;

namespace stepwatch::recorder::activity {
namespace {

void replace(unsigned mask, unsigned value) noexcept {
  bits = (bits & ~mask) | value;
  std::atomic_ref{stepwatch_active}.store((is_idle() ? 0 : STEPWATCH_ACTIVE_RANGES) |
                                          (ignores_launches() ? 0 : STEPWATCH_ACTIVE_LAUNCHES));
}

}  // namespace

void set(unsigned mask, bool value) noexcept { replace(mask, value ? mask : 0); }

void set_level(control::Level level, recording::Ticks now) noexcept {
  using enum control::Level;
  if (level >= kL0 && !has(kLaunches)) launches_began = now;
  replace(kOn | kLaunches | kDetails, (level != kOff ? kOn : 0) | (level >= kL0 ? kLaunches : 0) |
                                          (level == kL1 ? kDetails : 0));
}

}  // namespace stepwatch::recorder::activity
