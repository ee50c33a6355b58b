#pragma once

#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <unordered_map>

#include "runtime/transport/fabric/fabric.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// What stands behind a Region.
struct Memory {
  std::span<std::byte> bytes;
  bool is_writable = true;
  /// Of an arena.
  std::shared_ptr<std::byte> block;
  /// Null without bytes, and for device memory that UCX cannot move.
  std::shared_ptr<Registration> registration;
  std::optional<DeviceAccess> device;

  // These are the registry's.
  std::uint64_t id = 0;
  int own_uses = 0;
  int peer_uses = 0;
};

/// A worker's open regions, and who is using them. For any thread.
class Registry {
 public:
  /// While one lives, its memory is not closed.
  using Use = std::shared_ptr<const Memory>;

  /// Gives it an id that no other region of this worker ever has.
  void add(Memory& memory);

  /// Null if there is no such open region.
  Use use_for_self(std::uint64_t id) { return use(id, &Memory::own_uses); }
  Use use_for_peer(std::uint64_t id) { return use(id, &Memory::peer_uses); }

  /// Allows no new uses. Unless `is_forced`, it throws if this worker's own transfers use it.
  /// True if they do not.
  bool withdraw(const Memory& memory, bool is_forced);
  /// If its last use ends in time, lets go of all that it holds, and returns true.
  bool release(Memory& memory, std::optional<Duration> timeout);
  /// Once all connections have ended.
  void close();

 private:
  Use use(std::uint64_t id, int Memory::* uses);

  std::mutex mutex_;
  std::condition_variable unused_;
  std::unordered_map<std::uint64_t, Memory*> open_;
  std::uint64_t last_id_ = 0;
  bool is_closed_ = false;
};

[[noreturn]] inline void throw_closed() { throw Error(Failure::kInvalid, "the worker is closed"); }

}  // namespace stepwatch::transport
