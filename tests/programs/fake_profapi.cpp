// A stand-in for libprofapi.so, which prints each report as hexadecimal bytes.

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstring>

namespace {

using Callback = std::int32_t (*)(std::uint32_t, void*, std::uint32_t);
Callback callback = nullptr;

std::int32_t print(const char* kind, const void* data, std::size_t size) {
  std::printf("%s ", kind);
  for (std::size_t i = 0; i < size; ++i)
    std::printf("%02x", static_cast<const unsigned char*>(data)[i]);
  std::puts("");
  return std::fflush(stdout);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

std::int32_t MsprofRegisterCallback(std::uint32_t module, Callback given) {
  if (module == 8) callback = given;
  return 0;
}

/// A hundred million ticks a second, from another origin than any of the recorder's clocks.
std::uint64_t MsprofSysCycleTime() {
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return (std::uint64_t{1} << 60) + time.count() / 10;
}

/// The hash of a short text is the text.
std::uint64_t MsprofGetHashId(const char* text, std::size_t length) {
  std::uint64_t hash = 0;
  std::memcpy(&hash, text, length < sizeof hash ? length : sizeof hash);
  return hash;
}

std::int32_t MsprofReportApi(std::uint32_t /*ages*/, const void* api) {
  return print("api", api, 40);
}

std::int32_t MsprofReportCompactInfo(std::uint32_t /*ages*/, const void* data, std::uint32_t size) {
  return print("compact", data, size);
}

std::int32_t MsprofReportAdditionalInfo(std::uint32_t /*ages*/, const void* data,
                                        std::uint32_t size) {
  return print("additional", data, size);
}

/// For the tests. A command of type 1 starts, and one of type 2 stops.
void fake_command(std::uint32_t type, std::uint64_t switches) {
  std::array<char, 5424> command = {};
  std::memcpy(command.data(), &switches, sizeof switches);
  std::memcpy(&command[280], &type, sizeof type);
  callback(1, command.data(), command.size());
}
}
// NOLINTEND(readability-identifier-naming)
