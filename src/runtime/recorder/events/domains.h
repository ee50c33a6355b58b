#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "format/recording.h"

namespace stepwatch::recorder {

using DomainId = std::uint32_t;

/// 0 while calls in a domain are not recorded. Otherwise it names the stretch of time in which
/// all of them have been, so a thread that finds a new generation knows that its stack is stale.
using Generation = std::uint32_t;

struct DomainFilter {
  std::vector<std::string> include;
  std::vector<std::string> exclude;
};

/// The domains of the process. Whatever changes them needs the control mutex.
namespace domains {

constexpr DomainId kDefault = 0;
/// Open whenever the default domain is.
constexpr DomainId kCollectives = recording::kCollectiveDomain;
/// For records of no domain, such as steps. It is open at every level, and no filter applies.
constexpr DomainId kProcess = recording::kDetailsDomain;
/// Never recorded.
constexpr DomainId kNone = recording::kOperands - 1;

inline constinit std::array<std::atomic<Generation>, recording::kOperands> generations = {};

/// Any number is safe as a handle.
constexpr DomainId from_handle(std::uintptr_t handle) noexcept {
  return handle < kCollectives ? static_cast<DomainId>(handle) : kNone;
}

inline Generation generation_of(DomainId domain) noexcept {
  return generations[domain].load(std::memory_order_acquire);
}

/// Of a domain that has been created. Needs no lock.
std::string_view name_of(DomainId domain) noexcept;
bool exists(DomainId domain) noexcept;

DomainId create(std::string_view name);
void destroy(DomainId domain);

// For a recording's start and end.
void open(DomainFilter filter);
void close();
/// Gives new generations to the domains that pass the filter, or takes them away, if that is a
/// change.
void admit(bool admits);

}  // namespace domains
}  // namespace stepwatch::recorder
