#include "runtime/transport/protocol/descriptor.h"

#include <fmt/format.h>

#include "base/wire.h"
#include "runtime/transport/memory/checksum.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {
namespace {

constexpr std::string_view kMagic = "swregion";
/// Of descriptors and of the messages between workers.
constexpr std::uint8_t kVersion = 2;

[[noreturn]] void reject(std::string_view cause) {
  throw Error(Failure::kBadDescriptor, fmt::format("the descriptor {}", cause));
}

/// Why UCX cannot connect the two, or nothing.
std::string_view obstacle_between(const Peer& one, const Peer& other) {
  const bool both_use_shm = one.reach.shared_memory && other.reach.shared_memory;
  const bool is_local = one.process.shares_loopback_with(other.process);
  if ((both_use_shm && one.process.shares_memory_with(other.process)) ||
      (one.reach.loopback && other.reach.loopback && is_local) ||
      (one.reach.network && other.reach.network)) {
    return "";
  }
  if (is_local && !both_use_shm) return "the two workers have no transport in common";
  if (is_local) {
    return "it is in another IPC namespace, so both workers must name an interface, as in "
           "interfaces=\"lo\", which opens their memory to every user of the host";
  }
  return "it is on another host or network, so both workers must name an interface, as in "
         "interfaces=\"eth0\", which opens their memory to everyone on that network";
}

}  // namespace

void Peer::check_can_reach(const Peer& other) const {
  if (ucx_version != other.ucx_version) {
    reject(fmt::format("is from UCX {}, and this process runs UCX {}", other.ucx_version,
                       ucx_version));
  }
  if (process.sees_end_of(other.process)) {
    throw Error(Failure::kPeerLost, other.process.name() + " has ended");
  }
  const auto refuse = [&](std::string_view cause) {
    throw Error(Failure::kUnavailable,
                fmt::format("{} cannot be reached: {}", other.process.name(), cause));
  };
  if (const std::string_view cause = obstacle_between(*this, other); !cause.empty()) refuse(cause);
  if (ucx_sizes != other.ucx_sizes) {
    refuse(fmt::format("UCX's sizes must be the same, but it sets [{}] and this process [{}]",
                       other.ucx_sizes, ucx_sizes));
  }
}

std::string Descriptor::encode() const {
  const std::string sealed = std::string(kMagic) + wire::encode(kVersion) + wire::encode(*this);
  return sealed + wire::encode(checksum(sealed));
}

Descriptor Descriptor::decode(std::string_view bytes) {
  if (!bytes.starts_with(kMagic)) reject("is not one of a stepwatch region");
  if (bytes.size() <= kMagic.size() + sizeof(std::uint64_t)) reject("is cut short");
  const std::string_view sealed = bytes.substr(0, bytes.size() - sizeof(std::uint64_t));
  if (bytes.substr(sealed.size()) != wire::encode(checksum(sealed))) reject("is damaged");
  if (sealed[kMagic.size()] != kVersion) reject("is from another version of stepwatch");
  std::optional descriptor = wire::decode<Descriptor>(sealed.substr(kMagic.size() + 1));
  if (!descriptor) reject("is damaged");
  return *std::move(descriptor);
}

}  // namespace stepwatch::transport
