#include <algorithm>
#include <array>
#include <bit>

#include "python/recorder/arguments.h"
#include "python/recorder/functions.h"

namespace stepwatch::python {
namespace {

/// A heap or a region.
struct Block {
  std::uint64_t address = 0;
  std::uint64_t size = 0;
  std::int64_t device = STEPWATCH_HOST;
  stepwatch_domain domain = 0;

  bool read(PyObject* given_address, PyObject* given_size, PyObject* given_device,
            PyObject* given_domain) {
    return read_unsigned(given_address, address) &&
           (given_size == nullptr || read_unsigned(given_size, size)) &&
           read_optional_count(given_device, "a device", device) &&
           read_domain(given_domain, domain);
  }

  const void* pointer() const { return std::bit_cast<const void*>(address); }
  std::int32_t device_number() const {
    return static_cast<std::int32_t>(std::min<std::int64_t>(device, INT32_MAX));
  }
};

PyObject* heap_register(const Call& call) {
  std::array<PyObject*, 4> given{};
  Block heap;
  if (!bind("heap_register", {"address", "size", "device", "domain"}, 2, call, given) ||
      !heap.read(given[0], given[1], given[2], given[3])) {
    return nullptr;
  }
  stepwatch_heap_register(heap.domain, heap.device_number(), heap.pointer(), heap.size);
  Py_RETURN_NONE;
}

PyObject* region_register(const Call& call) {
  std::array<PyObject*, 5> given{};
  Block region;
  Text name;
  if (!bind("region_register", {"address", "size", "name", "device", "domain"}, 2, call, given) ||
      !region.read(given[0], given[1], given[3], given[4]) || !name.read(given[2])) {
    return nullptr;
  }
  stepwatch_region_register(region.domain, region.device_number(), region.pointer(), region.size,
                            name.c_str());
  Py_RETURN_NONE;
}

PyObject* unregister(const char* function, const Call& call,
                     void (*release)(stepwatch_domain, const void*)) {
  std::array<PyObject*, 2> given{};
  Block block;
  if (!bind(function, {"address", "domain"}, 1, call, given) ||
      !block.read(given[0], nullptr, nullptr, given[1])) {
    return nullptr;
  }
  release(block.domain, block.pointer());
  Py_RETURN_NONE;
}

PyObject* heap_unregister(const Call& call) {
  return unregister("heap_unregister", call, stepwatch_heap_unregister);
}

PyObject* region_unregister(const Call& call) {
  return unregister("region_unregister", call, stepwatch_region_unregister);
}

PyObject* memory_usage(const Call& call) {
  std::array<PyObject*, 5> given{};
  Block pool;
  std::int64_t peak = 0;
  std::int64_t reserved = 0;
  if (!bind("memory_usage", {"in_use", "peak", "reserved", "device", "domain"}, 1, call, given) ||
      !pool.read(given[0], given[0], given[3], given[4]) ||
      !read_optional_count(given[1], "a peak", peak) ||
      !read_optional_count(given[2], "a size", reserved)) {
    return nullptr;
  }
  stepwatch_memory_usage(pool.domain, pool.device_number(), pool.size,
                         std::max<std::int64_t>(peak, 0), std::max<std::int64_t>(reserved, 0));
  Py_RETURN_NONE;
}

}  // namespace

PyMethodDef* memory_functions() {
  static std::array list = {
      define<heap_register>("heap_register",
                            "heap_register(address, size, device=None, domain=None)\n--\n\n"
                            "Record, or resize, what an allocator has reserved."),
      define<heap_unregister>("heap_unregister",
                              "heap_unregister(address, domain=None)\n--\n\nRelease a heap."),
      define<region_register>(
          "region_register",
          "region_register(address, size, name=None, device=None, domain=None)\n--\n\n"
          "Record an allocation. Without a device, it is on the host."),
      define<region_unregister>("region_unregister",
                                "region_unregister(address, domain=None)\n--\n\nRelease a region."),
      define<memory_usage>(
          "memory_usage",
          "memory_usage(in_use, peak=None, reserved=None, device=None, domain=None)\n--\n\n"
          "Record the totals of an allocator, in bytes."),
      PyMethodDef{}};
  return list.data();
}

}  // namespace stepwatch::python
