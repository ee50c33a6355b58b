#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "runtime/transport/protocol/process.h"
#include "runtime/transport/protocol/secret.h"

namespace stepwatch::transport {

/// From where a worker can be reached.
struct Reach {
  bool shared_memory = false;
  bool loopback = false;
  bool network = false;
};

/// A worker, as others know it.
struct Peer {
  std::uint64_t id = 0;
  Process process;
  Reach reach;
  std::string ucx_version;
  std::string ucx_sizes;
  std::string address;

  /// Throws if UCX should not even try to connect: it trusts an address blindly, and would take
  /// another host's loopback for its own.
  void check_can_reach(const Peer& other) const;
};

/// It holds no address or key of the memory. The owner gives those out for each batch.
struct Descriptor {
  Peer owner;
  /// It is no part of `Peer`, which a worker also tells those whom it reads from.
  Secret secret;
  std::uint64_t region = 0;
  std::uint64_t size = 0;
  bool is_writable = false;

  std::string encode() const;
  static Descriptor decode(std::string_view bytes);
};

}  // namespace stepwatch::transport
