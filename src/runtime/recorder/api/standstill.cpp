// The C interface: what a process leaves behind when it stands still or fails.

#include "runtime/recorder/standstill/standstill.h"
#include "runtime/recorder/api/first_copy.h"
#include "stepwatch/stepwatch.h"

namespace standstill = stepwatch::recorder::standstill;

void stepwatch_note(int kind, const char* text, size_t length) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_note, kind, text, length);
  if (kind >= STEPWATCH_STACK && kind <= STEPWATCH_FAILED_WAIT)
    standstill::note(static_cast<stepwatch::recording::Note>(kind),
                     {text, text != nullptr ? length : 0});
}

void stepwatch_on_standstill(stepwatch_standstill_callback callback) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_on_standstill, callback);
  standstill::set_callback(callback);
}
