// The texts of exceptions, from which the guard tells a memory fault.

#include <string>

#include "fuzz.h"
#include "runtime/guard/fault.h"

namespace stepwatch {

void fuzz(std::string_view input) {
  const guard::Cause cause = guard::decode_exception(input);
  require(guard::decode_error_time(input).value_or(0) >= 0);
  // A traceback around a text never hides its fault.
  require(guard::decode_exception("Traceback:\n" + std::string(input) + "\n") == cause);
}

}  // namespace stepwatch
