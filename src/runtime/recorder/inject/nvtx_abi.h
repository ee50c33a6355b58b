#pragma once

#include <cstddef>
#include <cstdint>

#include "runtime/recorder/inject/function_table.h"

/// The interface between NVTX clients and tools.
namespace stepwatch::recorder::inject::nvtx {

constexpr const char* kEntryPoint = "InitializeInjectionNvtx2";
using GetExport = const void* (*)(std::uint32_t id);
constexpr std::uint32_t kCallbacksExport = 1;
constexpr std::uint32_t kVersionExport = 3;
constexpr std::uint16_t kVersion = 3;

struct Callbacks {
  std::size_t size;
  GetTable get_table;
};

struct VersionInfo {
  std::size_t size;
  std::uint32_t version;
  std::uint32_t reserved;
  void (*set_tool_version)(std::uint32_t);
};

enum class Message : std::int32_t { kNone, kNarrow, kWide, kRegistered };  // NOLINT(*-enum-size)

struct Attributes {
  std::uint16_t version = kVersion;
  std::uint16_t size = sizeof(Attributes);
  std::uint32_t category = 0;
  std::int32_t colour_kind = 0;
  std::uint32_t colour = 0;
  std::int32_t payload_kind = 0;
  std::int32_t reserved = 0;
  std::uint64_t payload = 0;
  Message message_kind = Message::kNone;
  const void* message = nullptr;
};
static_assert(sizeof(Attributes) == 48 && offsetof(Attributes, message) == 40);

using Domain = void*;
using Id = std::uint64_t;

constexpr Slot<void(const Attributes*)> kMarkEx{1, 1};
constexpr Slot<void(const char*)> kMarkA{1, 2};
constexpr Slot<void(const wchar_t*)> kMarkW{1, 3};
constexpr Slot<Id(const Attributes*)> kStartEx{1, 4};
constexpr Slot<Id(const char*)> kStartA{1, 5};
constexpr Slot<Id(const wchar_t*)> kStartW{1, 6};
constexpr Slot<void(Id)> kEnd{1, 7};
constexpr Slot<int(const Attributes*)> kPushEx{1, 8};
constexpr Slot<int(const char*)> kPushA{1, 9};
constexpr Slot<int(const wchar_t*)> kPushW{1, 10};
constexpr Slot<int()> kPop{1, 11};

constexpr Slot<void(Domain, const Attributes*)> kDomainMark{5, 1};
constexpr Slot<Id(Domain, const Attributes*)> kDomainStart{5, 2};
constexpr Slot<void(Domain, Id)> kDomainEnd{5, 3};
constexpr Slot<int(Domain, const Attributes*)> kDomainPush{5, 4};
constexpr Slot<int(Domain)> kDomainPop{5, 5};
constexpr Slot<const void*(Domain, const char*)> kRegisterStringA{5, 10};
constexpr Slot<const void*(Domain, const wchar_t*)> kRegisterStringW{5, 11};
constexpr Slot<Domain(const char*)> kDomainCreateA{5, 12};
constexpr Slot<Domain(const wchar_t*)> kDomainCreateW{5, 13};
constexpr Slot<void(Domain)> kDomainDestroy{5, 14};

}  // namespace stepwatch::recorder::inject::nvtx
