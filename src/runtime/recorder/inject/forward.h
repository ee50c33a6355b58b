// Injection lets the recorder take the annotations of code that was written for NVTX or MSTX, and
// keeps other profilers working beside it.
//
// Both interfaces load the one library that a variable names, and hand it tables of function
// pointers to fill (function_table.h). We assume no vendor's headers or libraries at build time, so
// the `_abi.h` files repeat the few declarations that are needed. A client or a tool may be older
// than we are, and lack some slots.
//
// Inwards, nvtx.cpp and mstx.cpp fill a client's tables with functions that record. Outwards, we
// are the client of any other `Tool` that is attached through NVTX or MSTX. It gets the annotations
// made through our interface, whether or not we record, and whatever our filter says. It is loaded
// only by the first annotation, and neither its failures nor its calls back into us reach the host.
// `duplicate_names` keeps an annotation that is made through both interfaces from counting twice.
// `msprof` follows the level of Ascend's profiler, and passes launches on to it.
#pragma once

#include <string_view>

#include "runtime/recorder/events/events.h"

/// Passes annotations made through our interface on to the other tools.
namespace stepwatch::recorder::forward {

/// Once, when the library is loaded. A tool is loaded only by the first annotation.
void initialise() noexcept;
/// Whenever Ascend's libraries may have been loaded since.
void look_for_ascend() noexcept;

void mark(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept;
void push(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept;
void pop(DomainId domain) noexcept;

/// `id` is the recorder's, or 0. Returns the id by which the range is to be ended.
RangeId start_range(RangeId id, DomainId domain, std::string_view name,
                    const stepwatch_stream* stream) noexcept;
void end_range(RangeId id) noexcept;

constexpr RangeId kOnlyForwarded = RangeId{1} << 62;
constexpr bool is_only_forwarded(RangeId id) noexcept { return id >= kOnlyForwarded; }

/// Steps appear as ranges named "step".
void step(bool begins_another) noexcept;
void note_memory(DomainId domain, const MemoryChange& change) noexcept;

/// The calls of MSTX clients, for the tool that they would have reached without us.
namespace from_mstx {

void mark(DomainId domain, const char* name, const stepwatch_stream* stream) noexcept;
/// Returns whether the tool has taken the range. `token` is what the client will end it by.
bool start_range(std::uint32_t token, DomainId domain, const char* name,
                 const stepwatch_stream* stream) noexcept;
void end_range(std::uint32_t token) noexcept;

}  // namespace from_mstx
}  // namespace stepwatch::recorder::forward
