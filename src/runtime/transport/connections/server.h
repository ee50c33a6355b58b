#pragma once

#include <cstdint>
#include <list>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/transport/connections/server_session.h"

namespace stepwatch::transport {

/// Listens at the worker's address, and opens a session for each link that knows its secret.
class Server {
 public:
  Server(Fabric& fabric, Registry& registry, StagingThread& staging_thread, const Peer& self,
         const Secret& secret);

  std::string address() const { return port_->address(); }

  /// True if anything happened.
  bool progress(Clock::time_point now);
  /// Descriptors to sleep on.
  std::vector<int> arm();

  /// Ends the sessions that hold `memory`, or all.
  void cut_off(const std::string& cause, const Memory* memory = nullptr);
  /// Ends all, and gives slow peers a moment to hear of it.
  void close();

 private:
  void welcome(std::uint64_t link, const Hello& hello);
  void drop_closed_channels(Clock::time_point now);
  void dismiss(std::uint64_t link, const Peer& peer, Bye bye);

  Fabric& fabric_;
  Registry& registry_;
  StagingThread& staging_thread_;
  const Peer& self_;
  Secret secret_;
  std::unique_ptr<Port> port_;
  /// By link.
  std::map<std::uint64_t, ServerSession> sessions_;
  /// Last words that wait for room at their peer.
  std::list<Channel> closing_channels_;
};

}  // namespace stepwatch::transport
