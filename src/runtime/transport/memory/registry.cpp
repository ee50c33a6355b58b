#include "runtime/transport/memory/registry.h"

#include <cassert>

namespace stepwatch::transport {

void Registry::add(Memory& memory) {
  const std::scoped_lock lock(mutex_);
  if (is_closed_) throw_closed();
  memory.id = ++last_id_;
  open_[memory.id] = &memory;
}

Registry::Use Registry::use(std::uint64_t id, int Memory::* uses) {
  std::unique_lock lock(mutex_);
  const auto found = open_.find(id);
  if (found == open_.end()) return nullptr;
  Memory* memory = found->second;
  ++(memory->*uses);
  lock.unlock();
  return {memory, [this, uses](Memory* used) {
            const std::scoped_lock again(mutex_);
            assert(used->*uses > 0);
            if (--(used->*uses) == 0) unused_.notify_all();
          }};
}

bool Registry::withdraw(const Memory& memory, bool is_forced) {
  const std::scoped_lock lock(mutex_);
  if (memory.own_uses > 0 && !is_forced) {
    throw Error(Failure::kInUse, "a transfer still uses the region: wait for it, or cancel it");
  }
  open_.erase(memory.id);
  return memory.own_uses == 0;
}

bool Registry::release(Memory& memory, std::optional<Duration> timeout) {
  // They end after the lock: the caller's functions may need locks of their own to do so.
  Memory held;
  std::unique_lock lock(mutex_);
  const auto is_unused = [&] { return memory.own_uses + memory.peer_uses == 0; };
  if (!timeout) {
    unused_.wait(lock, is_unused);
  } else if (!unused_.wait_for(lock, *timeout, is_unused)) {
    return false;
  }
  held.block.swap(memory.block);
  held.registration.swap(memory.registration);
  held.device.swap(memory.device);
  return true;
}

void Registry::close() {
  const std::scoped_lock lock(mutex_);
  is_closed_ = true;
  // One that is in use belongs to a transfer that is just finding the worker closed.
  for (const auto& [id, memory] : open_) {
    if (memory->own_uses == 0) memory->registration.reset();
  }
  open_.clear();
}

}  // namespace stepwatch::transport
