#include "record/activity.h"

#include "stepwatch/stepwatch.h"

// The loader may bind several copies of the library to one of these, so it is only a hint for the
// header's inline functions, and each copy goes by its own bits.
unsigned stepwatch_active = 0;

namespace stepwatch::record::activity {

void set(unsigned mask, bool value) noexcept {
  bits = value ? bits | mask : bits & ~mask;
  std::atomic_ref{stepwatch_active}.store(is_idle() ? 0 : 1);
}

}  // namespace stepwatch::record::activity
