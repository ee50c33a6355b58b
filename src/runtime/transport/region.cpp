// Region and Arena.

#include <fmt/format.h>

#include <bit>
#include <cerrno>
#include <cstring>

#include "runtime/transport/engine.h"
#include "runtime/transport/memory/heap.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

Region::Region(std::shared_ptr<Engine> engine, Memory memory)
    : engine_(std::move(engine)), memory_(std::make_unique<Memory>(std::move(memory))) {
  engine_->registry().add(*memory_);
}

Region::Region(Region&& other) noexcept = default;

Region& Region::operator=(Region&& other) noexcept {
  Region old(std::move(other));
  engine_.swap(old.engine_);
  memory_.swap(old.memory_);
  return *this;
}

Region::~Region() {  // NOLINT(bugprone-exception-escape): by force, it is not refused.
  if (memory_ != nullptr) engine_->retire(*memory_, true);
}

void Region::close() {
  if (memory_ != nullptr) engine_->retire(*memory_, false);
}

std::byte* Region::data() const { return memory_->bytes.data(); }

std::size_t Region::size() const { return memory_->bytes.size(); }

std::shared_ptr<std::byte> Region::share() const { return memory_->block; }

std::string Region::descriptor() const {
  return Descriptor{engine_->self(), engine_->secret(), memory_->id, size(), memory_->is_writable}
      .encode();
}

Arena::Arena(std::shared_ptr<Engine> engine, std::size_t size, const ArenaOptions& options)
    : engine_(std::move(engine)) {
  const std::shared_ptr<Fabric> fabric = engine_->fabric();
  if (size == 0) throw Error(Failure::kInvalid, "an arena cannot be empty");
  heap_ = std::make_shared<Heap>(map_pages(size), size);
  // Before registration, which on an RDMA card touches every page.
  const std::optional node =
      options.numa_node ? options.numa_node : numa_node_of(engine_->devices());
  if (node && bind_pages(heap_->bytes(), *node)) {
    heap_->numa_node = node;
  } else if (options.numa_node) {
    throw Error(Failure::kUnavailable, fmt::format("memory cannot be bound to NUMA node {}: {}",
                                                   *options.numa_node, std::strerror(errno)));
  }
  if (options.register_whole) {
    heap_->registration = fabric->register_memory(heap_->bytes(), "host", true);
  }
}

Region Arena::allocate(std::size_t size, std::size_t alignment) {
  const std::shared_ptr<Fabric> fabric = engine_->fabric();
  if (!std::has_single_bit(alignment)) {
    throw Error(Failure::kInvalid, fmt::format("the alignment {} is no power of two", alignment));
  }
  Memory memory{.block = heap_->allocate(size, alignment), .registration = heap_->registration};
  if (memory.block == nullptr) {
    throw Error(Failure::kUnavailable,
                fmt::format("the arena has no room for {} bytes; {} are free", size, free_bytes()));
  }
  memory.bytes = {memory.block.get(), size};
  if (memory.registration == nullptr && size > 0) {
    memory.registration = fabric->register_memory(memory.bytes, "host", true);
  }
  return {engine_, std::move(memory)};
}

std::size_t Arena::free_bytes() const { return heap_->free_bytes(); }

std::optional<int> Arena::numa_node() const { return heap_->numa_node; }

}  // namespace stepwatch::transport
