#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>

#include "runtime/transport/connections/channel.h"
#include "runtime/transport/memory/registry.h"
#include "runtime/transport/memory/staging_thread.h"

namespace stepwatch::transport {

/// Lends this worker's regions to one link of a peer, a batch at a time.
///
/// It has a port of its own, since a peer that is killed in the middle of a send blocks a queue in
/// shared memory for good.
class ServerSession {
 public:
  /// Throws if the peer cannot be reached.
  ServerSession(Fabric& fabric, Registry& registry, StagingThread& staging_thread,
                std::uint64_t link, const Peer& self, const Peer& peer);

  const Peer& peer() const { return channel_.peer(); }
  Port& port() { return *port_; }

  /// True if anything happened.
  bool progress(Clock::time_point now);
  bool is_over() const { return is_over_; }
  bool holds(const Memory& memory) const;
  /// False if the peer has not been told yet.
  bool hang_up(std::string cause);

 private:
  enum class Stage : std::uint8_t { kNew, kPacking, kGranted, kReleased, kUnpacking, kOver };

  struct Lease {
    std::shared_ptr<BatchBuffer> buffer;
    bool is_write = false;
    bool is_one_sided = false;
    Stage stage = Stage::kNew;
  };

  void receive(const Message& message);
  Lease admit(const Claim& claim);
  Stage advance(std::uint64_t batch, Lease& lease);

  Registry& registry_;
  StagingThread& staging_thread_;
  bool is_over_ = false;
  // These are declared before the port, and so hold their memory until it is gone.
  std::map<std::uint64_t, Lease> leases_;
  std::unique_ptr<Port> port_;
  Channel channel_;
};

}  // namespace stepwatch::transport
