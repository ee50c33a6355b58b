#pragma once

#include <string_view>

#include "runtime/recorder/events.h"

/// Passes annotations made through our interface on to another profiler that is attached through
/// NVTX or MSTX, whether or not we record, and whatever our filter says.
namespace stepwatch::record::forward {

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
}  // namespace stepwatch::record::forward
