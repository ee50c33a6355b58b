#include "transport/descriptor.h"

#include <fmt/format.h>

#include "base/wire.h"
#include "stepwatch/transport.hpp"
#include "transport/checksum.h"

namespace stepwatch::transport {
namespace {

constexpr std::string_view kMagic = "swregion";
/// Of descriptors and of the messages between workers.
constexpr std::uint8_t kVersion = 1;

[[noreturn]] void reject(std::string_view cause) {
  throw Error(Failure::kBadDescriptor, fmt::format("the descriptor {}", cause));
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
  const bool is_local = process.shares_loopback_with(other.process);
  if ((reach.shared_memory && other.reach.shared_memory &&
       process.shares_memory_with(other.process)) ||
      (reach.loopback && other.reach.loopback && is_local) ||
      (reach.network && other.reach.network)) {
    return;
  }
  throw Error(Failure::kUnavailable,
              fmt::format("{} cannot be reached: {}", other.process.name(),
                          is_local ? "the two workers have no transport in common"
                                   : "it is on another host or network, so both workers must name "
                                     "an interface"));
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
