// Records the calls of MSTX clients, and passes them on to the tool whose place we have taken.

#include <atomic>
#include <span>

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/events.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/inject/client_domains.h"
#include "runtime/recorder/inject/duplicate_names.h"
#include "runtime/recorder/inject/forward.h"
#include "runtime/recorder/inject/mstx_abi.h"

namespace stepwatch::recorder::inject::mstx {
namespace {

using recording::MemoryAction;

/// Some clients keep only 32 bits of an id. They get the low 31 of ours or, for a range that we do
/// not record, a number with this bit.
constexpr std::uint32_t kNotRecorded = std::uint32_t{1} << 31;
constexpr std::uint32_t kLowBits = kNotRecorded - 1;

void mark_in(Domain domain, const char* name, Stream handle) {
  const stepwatch_stream given{STEPWATCH_ACL, handle};
  const stepwatch_stream* stream = handle != nullptr ? &given : nullptr;
  forward::from_mstx::mark(domain_of(domain), name, stream);
  if (!duplicate_names::contains(name_from(name))) mark(domain_of(domain), name_from(name), stream);
}

Id start_in(Domain domain, const char* name, Stream handle) {
  static constinit std::atomic<std::uint32_t> unrecorded = 0;
  const stepwatch_stream given{STEPWATCH_ACL, handle};
  const stepwatch_stream* stream = handle != nullptr ? &given : nullptr;
  const std::string_view text = name_from(name);
  const RangeId id =
      duplicate_names::contains(text) ? 0 : start_range(domain_of(domain), text, stream);
  const std::uint32_t token = id != 0 ? id & kLowBits : kNotRecorded | ++unrecorded;
  const bool is_taken = forward::from_mstx::start_range(token, domain_of(domain), name, stream);
  return id != 0 || is_taken ? token : 0;
}

/// Ends the latest range whose id has these low bits.
void end(Id id) {
  const auto token = static_cast<std::uint32_t>(id);
  if (token == 0) return;
  forward::from_mstx::end_range(token);
  const RangeId issued = range_ids_issued();
  if ((token & kNotRecorded) == 0) end_range(issued - ((issued - token) & kLowBits));
}

/// Of the tools, only that of MSTX has a use for memory.
void pass_on(DomainId domain, const MemoryChange& change) {
  if (activity::has(activity::kTools)) forward::note_memory(domain, change);
}

/// Its allocators have a domain each, and had one together in earlier releases.
bool may_be_of_torch_npu(DomainId domain) {
  if (!domains::exists(domain)) return true;
  const std::string_view name = domains::name_of(domain);
  return name.starts_with("pta") || name == "msleaks";
}

/// torch_npu's allocators register a "heap" at every allocation and release, at the block's
/// address but with the size of all that they have reserved on the device.
bool reports_total_as_heap(DomainId domain) {
  if (!domains::exists(domain)) return false;
  const std::string_view name = domains::name_of(domain);
  return name == "ptaCaching" || name == "ptaWorkspace";
}

/// The handle is the address, which is also what some clients pass in its place.
const void* register_heap(Domain handle, const HeapDescription* description) {
  if (description == nullptr || description->span == nullptr) return nullptr;
  const auto [device, address, bytes] = *description->span;
  const DomainId domain = domain_of(handle);
  MemoryChange change{MemoryAction::kRegisterHeap, address, bytes,
                      static_cast<std::int32_t>(device)};
  pass_on(domain, change);
  if (reports_total_as_heap(domain)) change.address = nullptr;
  note_memory(domain, change);
  return address;
}

void unregister_heap(Domain handle, const void* heap) {
  const DomainId domain = domain_of(handle);
  pass_on(domain, {MemoryAction::kUnregisterHeap, heap});
  if (!reports_total_as_heap(domain)) note_memory(domain, {MemoryAction::kUnregisterHeap, heap});
}

void register_regions(Domain domain, const RegisterBatch* batch) {
  // torch_npu leaves the pointer for handles uninitialised, and writing through it would crash.
  const bool gives_handles = !may_be_of_torch_npu(domain_of(domain));
  if (batch == nullptr || batch->spans == nullptr) return;
  for (std::uint64_t i = 0; i < batch->count; ++i) {
    const auto [device, address, bytes] = batch->spans[i];
    const MemoryChange change{MemoryAction::kRegisterRegion, address, bytes,
                              static_cast<std::int32_t>(device)};
    pass_on(domain_of(domain), change);
    note_memory(domain_of(domain), change);
    if (gives_handles && batch->handles != nullptr) batch->handles[i] = address;
  }
}

void unregister_regions(Domain domain, const UnregisterBatch* batch) {
  if (batch == nullptr || batch->references == nullptr) return;
  for (const Reference& reference : std::span(batch->references, batch->count)) {
    const MemoryChange change{MemoryAction::kUnregisterRegion, reference.value};
    pass_on(domain_of(domain), change);
    note_memory(domain_of(domain), change);
  }
}

void install(GetTable get_table) {
  const ClientTables client(get_table, /*is_zero_success=*/true);
  client.install(kMark, [](const char* name, Stream stream) { mark_in(nullptr, name, stream); });
  client.install(kStart,
                 [](const char* name, Stream stream) { return start_in(nullptr, name, stream); });
  client.install(kEnd, end);
  client.install(kDomainCreate, [](const char* name) { return create_domain(name_from(name)); });
  client.install(kDomainDestroy, destroy_domain);
  client.install(kDomainMark, mark_in);
  client.install(kDomainStart, start_in);
  client.install(kDomainEnd, [](Domain, Id id) { end(id); });
  client.install(kHeapRegister, register_heap);
  client.install(kHeapUnregister, unregister_heap);
  client.install(kRegionsRegister, register_regions);
  client.install(kRegionsUnregister, unregister_regions);
}

}  // namespace
}  // namespace stepwatch::recorder::inject::mstx

/// Runs once for each object that was built with MSTX. Zero is success.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" STEPWATCH_API int InitInjectionMstx(
    stepwatch::recorder::inject::GetTable get_table) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(InitInjectionMstx, get_table);
  if (get_table == nullptr) return 1;
  stepwatch::recorder::forward::look_for_ascend();
  stepwatch::recorder::inject::mstx::install(get_table);
  return 0;
}

void stepwatch_expect_mstx(const char* name) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(stepwatch_expect_mstx, name);
  stepwatch::recorder::inject::duplicate_names::add(stepwatch::recorder::name_from(name));
}
