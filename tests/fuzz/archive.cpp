// Archives, compressed files and whatever else a user may name. The first byte says what is done
// with the rest.

#include <cstdint>

#include "commands.h"
#include "fuzz.h"

namespace stepwatch {

void fuzz(std::string_view input) {
  if (input.empty()) return;
  run_some_command(write_scratch("input", input.substr(1)),
                   static_cast<std::uint8_t>(input.front()));
}

}  // namespace stepwatch
