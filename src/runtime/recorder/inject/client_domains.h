#pragma once

#include <bit>
#include <cstdint>
#include <string_view>

#include "runtime/recorder/events/domains.h"
#include "runtime/recorder/host/host.h"

/// The domain handles of NVTX and MSTX clients: our numbers, as pointers. Null is the default.
namespace stepwatch::recorder::inject {

inline DomainId domain_of(void* handle) noexcept {
  return domains::from_handle(reinterpret_cast<std::uintptr_t>(handle) % recording::kOperands);
}

/// Never null, which clients take for a failure.
inline void* create_domain(std::string_view name) noexcept {
  DomainId domain = domains::kNone;
  under_control([&] { domain = domains::create(name); });
  return std::bit_cast<void*>(std::uintptr_t{domain} + recording::kOperands);
}

inline void destroy_domain(void* handle) noexcept {
  under_control([&] { domains::destroy(domain_of(handle)); });
}

}  // namespace stepwatch::recorder::inject
