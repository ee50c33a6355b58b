// The transport, libstepwatch-transport.so, moves registered memory between the processes of a job,
// over UCX. Its interface is stepwatch/transport.hpp.
//
// It assumes that a peer can be killed or stopped at any moment, and that a descriptor or a message
// can be stale or damaged. UCX cannot cancel what it has begun, authenticates nobody, and may be
// missing, so it is loaded at run time. docs/transport.md has the trust model.
//
// A `Worker` has an `Engine` with one thread, which runs its `ConnectionManager`: a `Link` for each
// peer that it transfers with, and a `ServerSession` for each peer that transfers with it. Each of
// these has a UCX worker of its own, a `Port`. Destroying a port is the only way to be sure that
// nothing touches memory after a time-out. Besides, a peer that is killed in a send would block a
// shared queue for good.
//
// A transfer is cut into batches of 4 MiB, of which four are in flight. The owner checks each
// against its `Registry`, and holds the regions until the batch is released; protocol.h has the
// exchange. Checksums, and copies to and from devices, run on a second thread, the `StagingThread`.
//
// A `Server` opens a session only for a link that presents the worker's `Secret`. `DeviceSelection`
// opens a network only where the worker's options name it. UCX has no setting that closes its
// shared memory to other users, so ucx/privacy.cpp redirects three of its calls into libc.
//
//   connections/  both ends of a connection, and the server that accepts one
//   protocol/     descriptors and messages, as they travel
//   memory/       open regions, arenas, and the memory of a batch
//   fabric/       UCX, of which fabric.h is all that the rest knows
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "runtime/transport/connections/connection_manager.h"
#include "runtime/transport/fabric/device_selection.h"
#include "runtime/transport/memory/registry.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// What a worker shares with its regions and transfers, and the thread that runs its connections.
class Engine {
 public:
  using Command = std::function<void(ConnectionManager&)>;

  /// A forked child never destroys it, as it lacks the threads.
  static std::shared_ptr<Engine> open(const Options& options);

  explicit Engine(const Options& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  bool is_inherited() const { return fork_detector_.has_forked(); }
  void check_not_inherited() const;

  const Peer& self() const { return self_; }
  const Secret& secret() const { return secret_; }
  const std::vector<Device>& devices() const { return devices_; }
  Connection describe(const std::vector<Device>& route, const Peer& peer) const;
  Registry& registry() { return registry_; }
  /// Throws once it is closed.
  std::shared_ptr<Fabric> fabric();

  /// Has the thread run it soon. False if the engine is closing, which ends all transfers anyway.
  bool post(Command command);
  /// Closes a region, as Region::close describes.
  void retire(Memory& memory, bool is_forced);
  void close() noexcept;

 private:
  class WakeupFd {
   public:
    WakeupFd();
    WakeupFd(const WakeupFd&) = delete;
    WakeupFd& operator=(const WakeupFd&) = delete;
    ~WakeupFd();
    void wake() const;
    /// Until it is woken, one of `others` is readable, or the time is up.
    void wait(const std::vector<int>& others, Duration limit) const;

   private:
    int descriptor_;
  };

  void run();

  ForkDetector fork_detector_;
  std::string transport_;
  DeviceSelection selection_;
  std::vector<Device> devices_;
  Registry registry_;
  WakeupFd wakeup_;

  std::mutex mutex_;
  /// Null once it is closing.
  std::shared_ptr<Fabric> fabric_;
  std::vector<Command> commands_;
  std::atomic<bool> has_commands_ = false;

  Peer self_;
  Secret secret_ = Secret::draw();
  std::unique_ptr<ConnectionManager> connections_;
  std::once_flag closed_;
  std::thread thread_;
};

}  // namespace stepwatch::transport
