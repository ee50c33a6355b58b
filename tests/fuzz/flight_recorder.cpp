// A dump of the Flight Recorder, as that of two ranks and with a byte changed as that of a third.

#include <string>

#include "commands.h"
#include "fuzz.h"

namespace stepwatch {

void fuzz(std::string_view input) {
  std::string changed(input);
  if (!changed.empty()) ++changed[static_cast<unsigned char>(input.back()) * input.size() / 256];
  run("status", {{"path",
                  {write_scratch("dump_0", input), write_scratch("dump_1", input),
                   write_scratch("dump_2", changed)}},
                 {"format", {input.size() % 2 == 0 ? "json" : "text"}},
                 {"output", {scratch("result")}}});
}

}  // namespace stepwatch
