// Records the calls of MSTX clients.

#include <span>

#include "record/events.h"
#include "record/first_copy.h"
#include "record/inject/client_domains.h"
#include "record/inject/mstx_abi.h"
#include "record/names.h"

namespace stepwatch::record::inject::mstx {
namespace {

using recording::MemoryAction;

void mark_in(Domain domain, const char* name, Stream handle) {
  const stepwatch_stream stream{STEPWATCH_ACL, handle};
  mark(domain_of(domain), name_from(name), handle != nullptr ? &stream : nullptr);
}

/// Some clients keep only 32 bits of an id, so that is all they get.
Id start_in(Domain domain, const char* name, Stream handle) {
  const stepwatch_stream stream{STEPWATCH_ACL, handle};
  return static_cast<std::uint32_t>(
      start_range(domain_of(domain), name_from(name), handle != nullptr ? &stream : nullptr));
}

/// Ends the latest range whose id has these low bits.
void end(Id id) {
  if (static_cast<std::uint32_t>(id) == 0) return;
  const RangeId issued = range_ids_issued();
  end_range(issued - static_cast<std::uint32_t>(issued - id));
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
  note_memory(domain,
              {MemoryAction::kRegisterHeap, reports_total_as_heap(domain) ? nullptr : address,
               bytes, static_cast<std::int32_t>(device)});
  return address;
}

void unregister_heap(Domain handle, const void* heap) {
  const DomainId domain = domain_of(handle);
  if (!reports_total_as_heap(domain)) note_memory(domain, {MemoryAction::kUnregisterHeap, heap});
}

void register_regions(Domain domain, const RegisterBatch* batch) {
  // Writing through the pointer for handles would crash a client that left it uninitialised.
  static const bool gives_handles = environment::get("STEPWATCH_MSTX_HANDLES") == "1";
  if (batch == nullptr || batch->spans == nullptr) return;
  for (std::uint64_t i = 0; i < batch->count; ++i) {
    const auto [device, address, bytes] = batch->spans[i];
    note_memory(domain_of(domain),
                {MemoryAction::kRegisterRegion, address, bytes, static_cast<std::int32_t>(device)});
    if (gives_handles && batch->handles != nullptr) batch->handles[i] = address;
  }
}

void unregister_regions(Domain domain, const UnregisterBatch* batch) {
  if (batch == nullptr || batch->references == nullptr) return;
  for (const Reference& reference : std::span(batch->references, batch->count)) {
    note_memory(domain_of(domain), {MemoryAction::kUnregisterRegion, reference.value});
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
}  // namespace stepwatch::record::inject::mstx

/// Runs once for each object that was built with MSTX. Zero is success.
// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" STEPWATCH_API int InitInjectionMstx(
    stepwatch::record::inject::GetTable get_table) noexcept {
  STEPWATCH_YIELD_TO_FIRST_COPY(InitInjectionMstx, get_table);
  if (get_table == nullptr) return 1;
  stepwatch::record::inject::mstx::install(get_table);
  return 0;
}
