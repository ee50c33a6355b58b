#pragma once

#include <cstdint>

#include "runtime/recorder/inject/function_table.h"

/// The interface between MSTX clients and tools.
namespace stepwatch::recorder::inject::mstx {

constexpr const char* kEntryPoint = "InitInjectionMstx";

using Domain = void*;
using Stream = void*;
using Id = std::uint64_t;

struct Span {
  std::uint32_t device;
  const void* address;
  std::uint64_t bytes;
};

// torch_npu leaves the members marked "unset" uninitialised.

struct HeapDescription {
  std::int32_t usage;  // Unset.
  std::int32_t type;   // Unset.
  const Span* span;
};

struct RegisterBatch {
  const void* heap;   // Unset.
  std::int32_t type;  // Unset.
  std::uint64_t count;
  const Span* spans;
  const void** handles;  // Unset.
};

struct Reference {
  /// 0 for an address, 1 for a handle.
  std::int32_t kind;
  const void* value;
};

struct UnregisterBatch {
  std::uint64_t count;
  const Reference* references;
};
static_assert(sizeof(Span) == 24 && sizeof(HeapDescription) == 16 && sizeof(RegisterBatch) == 40);

constexpr Slot<void(const char*, Stream)> kMark{1, 1};
constexpr Slot<Id(const char*, Stream)> kStart{1, 2};
constexpr Slot<void(Id)> kEnd{1, 3};

constexpr Slot<Domain(const char*)> kDomainCreate{2, 1};
constexpr Slot<void(Domain)> kDomainDestroy{2, 2};
constexpr Slot<void(Domain, const char*, Stream)> kDomainMark{2, 3};
constexpr Slot<Id(Domain, const char*, Stream)> kDomainStart{2, 4};
constexpr Slot<void(Domain, Id)> kDomainEnd{2, 5};

constexpr Slot<const void*(Domain, const HeapDescription*)> kHeapRegister{3, 1};
constexpr Slot<void(Domain, const void*)> kHeapUnregister{3, 2};
constexpr Slot<void(Domain, const RegisterBatch*)> kRegionsRegister{3, 3};
constexpr Slot<void(Domain, const UnregisterBatch*)> kRegionsUnregister{3, 4};

}  // namespace stepwatch::recorder::inject::mstx
