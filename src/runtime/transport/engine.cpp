#include "runtime/transport/engine.h"

#include <fmt/format.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <future>

#include "runtime/transport/thread.h"

namespace stepwatch::transport {
namespace {

using namespace std::chrono_literals;

/// Waking costs more than the usual gap between two segments of a transfer.
constexpr Duration kSpinTime = 200us;
constexpr Duration kLongestSleep = 200ms;
constexpr Duration kGraceForPeers = 1s;

}  // namespace

Engine::WakeupFd::WakeupFd() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) {
    throw Error(Failure::kUnavailable, fmt::format("no eventfd: {}", std::strerror(errno)));
  }
}

Engine::WakeupFd::~WakeupFd() { ::close(descriptor_); }

void Engine::WakeupFd::wake() const { eventfd_write(descriptor_, 1); }

void Engine::WakeupFd::wait(const std::vector<int>& others, Duration limit) const {
  std::vector<pollfd> watched = {{descriptor_, POLLIN, 0}};
  for (const int other : others) watched.push_back({other, POLLIN, 0});
  const timespec timeout{0, limit.count()};
  ppoll(watched.data(), watched.size(), &timeout, nullptr);
  eventfd_t count = 0;
  eventfd_read(descriptor_, &count);
}

std::shared_ptr<Engine> Engine::open(const Options& options) {
  return {new Engine(options), [](Engine* engine) {
            if (!engine->is_inherited()) delete engine;
          }};
}

Engine::Engine(const Options& options)
    : transport_(options.transport),
      selection_(find_devices(), options.interfaces, process_environment),
      devices_(selection_.choose(transport_)),
      fabric_(open_fabric(devices_)),
      self_{random_id(), Process::current(), reach_of(devices_), fabric_->version(),
            fabric_->sizes()},
      connections_(std::make_unique<ConnectionManager>(
          fabric_, registry_, self_, secret_, options.staging, [this] { wakeup_.wake(); })),
      thread_(start_thread("stepwatch-ucx", [this] { run(); })) {}

Engine::~Engine() { close(); }

void Engine::check_not_inherited() const {
  if (is_inherited())
    throw Error(Failure::kInvalid, "a forked child cannot use its parent's worker");
}

Connection Engine::describe(const std::vector<Device>& route, const Peer& peer) const {
  const std::string family = route.empty() ? "" : family_of(route.front());
  const bool is_local = self_.process.shares_memory_with(peer.process);
  return {family, full_names(route), selection_.explain(transport_, family, is_local)};
}

std::shared_ptr<Fabric> Engine::fabric() {
  check_not_inherited();
  const std::scoped_lock lock(mutex_);
  if (fabric_ == nullptr) throw_closed();
  return fabric_;
}

bool Engine::post(Command command) {
  const std::scoped_lock lock(mutex_);
  if (fabric_ == nullptr) return false;
  commands_.push_back(std::move(command));
  has_commands_ = true;
  wakeup_.wake();
  return true;
}

void Engine::retire(Memory& memory, bool is_forced) {
  if (is_inherited()) return;
  if (registry_.release(memory, registry_.withdraw(memory, is_forced) ? kGraceForPeers : 0s))
    return;
  std::promise<void> evicted;
  const auto evict = [&](ConnectionManager& connections) {
    connections.evict(memory);
    evicted.set_value();
  };
  if (post(evict)) evicted.get_future().wait();
  registry_.release(memory, std::nullopt);
}

void Engine::close() noexcept {
  if (is_inherited()) return;
  std::call_once(closed_, [this] {
    {
      const std::scoped_lock lock(mutex_);
      fabric_.reset();
      has_commands_ = true;
    }
    wakeup_.wake();
    thread_.join();
    connections_.reset();
    registry_.close();
  });
}

void Engine::run() {
  Clock::time_point last_busy = Clock::now();
  while (true) {
    if (has_commands_.exchange(false)) {
      std::unique_lock lock(mutex_);
      const std::vector<Command> commands = std::exchange(commands_, {});
      const bool is_closing = fabric_ == nullptr;
      lock.unlock();
      for (const Command& command : commands) command(*connections_);
      if (is_closing) return connections_->close();
      last_busy = Clock::now();
    }
    const Clock::time_point now = Clock::now();
    if (connections_->progress(now)) {
      last_busy = Clock::now();
    } else if (const Duration idle = now - last_busy; idle < kSpinTime) {
      sched_yield();
    } else {
      // Not every event wakes it, so it looks again: soon after traffic, and then ever more rarely.
      wakeup_.wait(connections_->arm(), std::min(idle / 4, kLongestSleep));
    }
  }
}

}  // namespace stepwatch::transport
