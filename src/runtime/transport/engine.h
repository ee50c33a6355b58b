#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include "runtime/transport/registry.h"
#include "runtime/transport/selection.h"
#include "runtime/transport/traffic.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// What a worker shares with its regions and transfers, and the thread that runs its traffic.
class Engine {
 public:
  using Command = std::function<void(Traffic&)>;

  /// A forked child never destroys it, as it lacks the threads.
  static std::shared_ptr<Engine> open(const Options& options);

  explicit Engine(const Options& options);
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine();

  bool is_inherited() const { return !birthplace_.is_here(); }
  void check_not_inherited() const;

  const Peer& self() const { return self_; }
  const Secret& secret() const { return secret_; }
  const std::vector<Device>& devices() const { return devices_; }
  Connection describe(const std::vector<Device>& route, const Peer& peer) const;
  Registry& registry() { return registry_; }
  /// Throws once it is closed.
  std::shared_ptr<Fabric> fabric();

  /// Has the thread run it soon. False if the engine is closing, which ends all traffic anyway.
  bool post(Command command);
  /// Closes a region, as Region::close describes.
  void retire(Memory& memory, bool is_forced);
  void close() noexcept;

 private:
  class Bell {
   public:
    Bell();
    Bell(const Bell&) = delete;
    Bell& operator=(const Bell&) = delete;
    ~Bell();
    void ring() const;
    /// Until it rings, one of `others` is readable, or the time is up.
    void sleep(const std::vector<int>& others, Duration limit) const;

   private:
    int descriptor_;
  };

  void run();

  Birthplace birthplace_;
  std::string transport_;
  Selection selection_;
  std::vector<Device> devices_;
  Registry registry_;
  Bell bell_;

  std::mutex mutex_;
  /// Null once it is closing.
  std::shared_ptr<Fabric> fabric_;
  std::vector<Command> commands_;
  std::atomic<bool> has_news_ = false;

  Peer self_;
  Secret secret_ = Secret::draw();
  std::unique_ptr<Traffic> traffic_;
  std::once_flag closed_;
  std::thread thread_;
};

}  // namespace stepwatch::transport
