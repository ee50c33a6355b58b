// A stand-in for libprofapi.so, which prints each report as hexadecimal bytes. It passes MSTX
// calls to the profiler that has registered, and drops them until one has.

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

using Function = void (*)();
using GetTable = int (*)(int module, Function*** table, unsigned* size);

/// The profiler's functions, by module and slot.
std::array<std::array<Function, 6>, 3> profiler = {};

int get_own_table(int module, Function*** table, unsigned* size) {
  static std::array<std::array<Function*, 6>, 3> addresses;
  if (module != 1 && module != 2) return 1;
  for (std::size_t i = 1; i < 6; ++i) addresses.at(module).at(i) = &profiler.at(module).at(i);
  *table = addresses.at(module).data();
  *size = 6;
  return 0;
}

template <int Module, int Slot, class Result, class... Arguments>
void serve(GetTable get_table) {
  Result (*const pass_on)(Arguments...) = [](Arguments... arguments) {
    const auto function = reinterpret_cast<Result (*)(Arguments...)>(profiler[Module][Slot]);
    return function != nullptr ? function(arguments...) : Result();
  };
  Function** table = nullptr;
  unsigned size = 0;
  if (get_table(Module, &table, &size) == 0) *table[Slot] = reinterpret_cast<Function>(pass_on);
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

int InitInjectionMstx(GetTable get_table) {
  using Text = const char*;
  serve<1, 1, void, Text, void*>(get_table);
  serve<1, 2, std::uint64_t, Text, void*>(get_table);
  serve<1, 3, void, std::uint64_t>(get_table);
  serve<2, 1, Text, Text>(get_table);
  serve<2, 3, void, Text, Text, void*>(get_table);
  serve<2, 4, std::uint64_t, Text, Text, void*>(get_table);
  serve<2, 5, void, Text, std::uint64_t>(get_table);
  return 0;
}

void ProfRegisterMstxFunc(int (*attach)(GetTable), int /*profiler*/) { attach(get_own_table); }

/// For the tests. A command of type 1 starts, and one of type 2 stops.
void fake_command(std::uint32_t type, std::uint64_t switches) {
  std::array<char, 5424> command = {};
  std::memcpy(command.data(), &switches, sizeof switches);
  std::memcpy(&command[280], &type, sizeof type);
  callback(1, command.data(), command.size());
}
}
// NOLINTEND(readability-identifier-naming)
