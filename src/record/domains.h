#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/recording.h"

namespace stepwatch::record {

using DomainId = std::uint32_t;

/// 0 while calls in a domain are not recorded. Otherwise it names the stretch of time in which
/// all of them have been, so a thread that finds a new stamp knows that its stack is stale.
using Stamp = std::uint32_t;

struct DomainFilter {
  std::vector<std::string> include;
  std::vector<std::string> exclude;
};

/// The domains of the process. Whatever changes them needs the control mutex.
namespace domains {

constexpr DomainId kDefault = 0;
/// For records of no domain, such as steps. No filter applies.
constexpr DomainId kProcess = recording::kOperands - 2;
/// Never recorded.
constexpr DomainId kNone = recording::kOperands - 1;

inline constinit std::array<std::atomic<Stamp>, recording::kOperands> stamps = {};

/// Any number is safe as a handle.
constexpr DomainId from_handle(std::uintptr_t handle) noexcept {
  return handle < kProcess ? static_cast<DomainId>(handle) : kNone;
}

inline Stamp stamp_of(DomainId domain) noexcept {
  return stamps[domain].load(std::memory_order_acquire);
}

/// Of a domain that has been created. Needs no lock.
std::string_view name_of(DomainId domain) noexcept;
bool exists(DomainId domain) noexcept;

DomainId create(std::string_view name);
void destroy(DomainId domain);

/// Gives new stamps to the domains that pass `filter`.
void open(DomainFilter filter);
void close();

}  // namespace domains
}  // namespace stepwatch::record
