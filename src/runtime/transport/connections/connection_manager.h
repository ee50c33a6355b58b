#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <vector>

#include "runtime/transport/connections/link.h"
#include "runtime/transport/connections/server.h"

namespace stepwatch::transport {

/// A worker's server and links. Only the engine's thread uses it.
class ConnectionManager {
 public:
  /// Fills in the address of `self`.
  ConnectionManager(std::shared_ptr<Fabric> fabric, Registry& registry, Peer& self,
                    const Secret& secret, std::span<std::byte> staging, std::function<void()> wake);

  void start(const Peer& peer, const Secret& secret, std::vector<Batch> batches);

  /// True if anything happened.
  bool progress(Clock::time_point now);
  /// Descriptors to sleep on.
  std::vector<int> arm();

  /// Stops all that failed transfers have under way. Other transfers go on, over a new link.
  void stop_failed();
  /// Cancels whatever uses `memory`, ours or a peer's.
  void evict(const Memory& memory);
  void close();

 private:
  std::shared_ptr<Fabric> fabric_;
  const Peer& self_;
  StagingThread staging_thread_;
  Server server_;
  /// By the peer's secret, so that a wrong one neither rides on a link nor breaks it.
  std::map<Secret, Link> links_;
};

}  // namespace stepwatch::transport
