#include <cstddef>
#include <cstdint>

#include "fuzz.h"

#ifdef STEPWATCH_LIBFUZZER

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  stepwatch::fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}

#else

#include <fstream>
#include <iterator>
#include <span>
#include <string>

/// Replays the files that are named, with any compiler.
int main(int argc, char** argv) {
  for (const char* name : std::span(argv, argc).subspan(1)) {
    std::ifstream file(name, std::ios::binary);
    stepwatch::require(file.is_open());
    stepwatch::fuzz(std::string(std::istreambuf_iterator<char>(file), {}));
  }
}

#endif
