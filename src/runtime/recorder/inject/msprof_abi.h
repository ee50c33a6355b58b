#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

/// What we use of libprofapi.so, through which CANN's components report to msprof. The layouts are
/// those of CANN's prof_common.h. Every member has a value, so none is ever passed uninitialised.
namespace stepwatch::recorder::inject::msprof {

constexpr std::uint32_t kModuleId = 8;
constexpr std::uint32_t kSwitchMessage = 1;
constexpr std::uint32_t kStartCommand = 1;
constexpr std::uint32_t kStopCommand = 2;
constexpr std::uint64_t kL0Switch = 0x800;
constexpr std::uint64_t kL1Switch = 0x2;

/// The start of a switch message.
struct Command {
  std::uint64_t switches = 0;
  std::uint64_t more_switches = 0;
  std::uint32_t device_count = 0;
  std::array<std::uint32_t, 64> devices = {};
  std::uint32_t model = 0;
  std::uint32_t type = 0;
};
static_assert(offsetof(Command, type) == 280);

enum class Report : std::uint32_t { kNode = 0, kTensors = 1, kLaunch = 5 };  // NOLINT(*-enum-size)

struct Head {
  std::uint16_t magic = 0x5a5a;
  std::uint16_t node_level = 10000;
  Report type = Report::kLaunch;
  std::uint32_t thread = 0;
  std::uint32_t data_bytes = 0;
};

struct Api {
  Head head;
  std::uint64_t start = 0;
  std::uint64_t end = 0;
  std::uint64_t name = 0;
};

#pragma pack(push, 1)
struct Node {
  std::uint64_t name = 0;
  std::uint32_t task_type = 0;
  std::uint64_t op_type = 0;
  std::uint32_t blocks = 0;
  std::uint32_t flags = 0;
};

struct Tensor {
  std::uint32_t is_output = 0;
  std::uint32_t format = 0;
  std::uint32_t type = 0;
  std::array<std::uint32_t, 8> shape = {};
};

struct Tensors {
  std::uint64_t name = 0;
  std::uint32_t count = 0;
  std::array<Tensor, 5> list = {};
};
#pragma pack(pop)

struct CompactInfo {
  Head head;
  std::uint64_t time = 0;
  Node node;
  std::array<std::byte, 40 - sizeof(Node)> rest = {};
};

struct AdditionalInfo {
  Head head;
  std::uint64_t time = 0;
  Tensors tensors;
};
static_assert(sizeof(Api) == 40 && sizeof(CompactInfo) == 64 && sizeof(AdditionalInfo) == 256);

using OnControl = std::int32_t(std::uint32_t message, void* data, std::uint32_t bytes);
using RegisterCallback = std::int32_t(std::uint32_t module, OnControl*);
using SysCycleTime = std::uint64_t();
using GetHashId = std::uint64_t(const char*, std::size_t);
using ReportApi = std::int32_t(std::uint32_t ages, const Api*);
using ReportInfo = std::int32_t(std::uint32_t ages, const void*, std::uint32_t bytes);

}  // namespace stepwatch::recorder::inject::msprof
