#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "runtime/transport/fabric/fabric.h"

namespace stepwatch::transport {

/// Fresh pages, which are unmapped with the last pointer to them.
std::shared_ptr<std::byte> map_pages(std::size_t size);

/// Sets the NUMA node of pages that have not been touched. False, with errno, if it is refused.
bool bind_pages(std::span<std::byte> pages, int node);

/// The node of the first of these devices that has one.
std::optional<int> numa_node_of(const std::vector<Device>& devices,
                                const std::string& sysfs = "/sys");

/// Hands out blocks of one stretch of memory, first fit. For any thread.
class Heap : public std::enable_shared_from_this<Heap> {
 public:
  Heap(std::shared_ptr<std::byte> memory, std::size_t size);

  /// The block keeps the heap alive, and goes back with its last pointer. Null if none fits.
  std::shared_ptr<std::byte> allocate(std::size_t size, std::size_t alignment);
  std::size_t free_bytes() const;
  std::span<std::byte> bytes() const { return {memory_.get(), size_}; }

 private:
  void give_back(std::size_t offset, std::size_t size);

  std::shared_ptr<std::byte> memory_;
  std::size_t size_;
  mutable std::mutex mutex_;
  /// Sizes by offset. No two touch.
  std::map<std::size_t, std::size_t> gaps_;

 public:
  /// Of all of it, or null. It is declared after the memory, and so ends before it.
  std::shared_ptr<Registration> registration;
  std::optional<int> numa_node;
};

}  // namespace stepwatch::transport
