#include "runtime/transport/memory/heap.h"

#include <fmt/format.h>
#include <linux/mempolicy.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bitset>
#include <cassert>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <cstring>
#include <utility>

#include "base/machine.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

std::shared_ptr<std::byte> map_pages(std::size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) {
    throw Error(Failure::kUnavailable,
                fmt::format("{} bytes cannot be mapped: {}", size, std::strerror(errno)));
  }
  madvise(pages, size, MADV_HUGEPAGE);
  return {static_cast<std::byte*>(pages), [size](std::byte* start) { munmap(start, size); }};
}

bool bind_pages(std::span<std::byte> pages, int node) {
  std::bitset<1024> nodes;
  if (node < 0 || std::cmp_greater_equal(node, nodes.size())) {
    errno = EINVAL;
    return false;
  }
  nodes.set(node);
  // The kernel reads one bit fewer than it is told.
  return syscall(SYS_mbind, pages.data(), pages.size(), MPOL_BIND, &nodes, nodes.size() + 1, 0) ==
         0;
}

std::optional<int> numa_node_of(const std::vector<Device>& devices, const std::string& sysfs) {
  // Where there is an RDMA card, it carries the data.
  for (const char* kind : {"infiniband", "net"}) {
    for (const Device& device : devices) {
      const std::string card = device.name.substr(0, device.name.find(':'));
      const std::string text =
          read_system_file(fmt::format("{}/class/{}/{}/device/numa_node", sysfs, kind, card));
      int node = -1;
      std::from_chars(text.data(), text.data() + text.size(), node);
      if (node >= 0) return node;
    }
  }
  return std::nullopt;
}

Heap::Heap(std::shared_ptr<std::byte> memory, std::size_t size)
    : memory_(std::move(memory)), size_(size), gaps_{{0, size}} {}

std::shared_ptr<std::byte> Heap::allocate(std::size_t size, std::size_t alignment) {
  size = std::max<std::size_t>(size, 1);
  std::unique_lock lock(mutex_);
  for (const auto& gap : gaps_) {
    const auto [start, room] = gap;
    const std::size_t padding = -reinterpret_cast<std::uintptr_t>(&bytes()[start]) % alignment;
    if (padding > room || size > room - padding) continue;
    const std::size_t offset = start + padding;
    gaps_.erase(start);
    if (padding > 0) gaps_[start] = padding;
    if (padding + size < room) gaps_[offset + size] = room - padding - size;
    lock.unlock();
    return {&bytes()[offset], [self = shared_from_this(), offset, size](std::byte*) {
              self->give_back(offset, size);
            }};
  }
  return nullptr;
}

void Heap::give_back(std::size_t offset, std::size_t size) {
  const std::scoped_lock lock(mutex_);
  assert(offset + size <= size_ && !gaps_.contains(offset));
  if (const auto after = gaps_.extract(offset + size)) size += after.mapped();
  const auto gap = gaps_.emplace(offset, size).first;
  if (gap == gaps_.begin()) return;
  if (auto& [start, room] = *std::prev(gap); start + room == offset) {
    room += size;
    gaps_.erase(gap);
  }
}

std::size_t Heap::free_bytes() const {
  const std::scoped_lock lock(mutex_);
  std::size_t sum = 0;
  for (const auto& gap : gaps_) sum += gap.second;
  return sum;
}

}  // namespace stepwatch::transport
