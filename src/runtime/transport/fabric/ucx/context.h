#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/fabric/ucx/library.h"

namespace stepwatch::transport::ucx {

/// UCX's segments of 8 KiB make tcp several times slower than gloo.
constexpr std::size_t kTcpSegmentBytes = 512 << 10;
/// Their length must fit in 16 bits, which UCX does not check.
constexpr std::size_t kSharedSegmentBytes = 60 << 10;

using Context = std::shared_ptr<ucp_context>;

/// With no devices, it has all that the user's settings allow. A context does not listen.
Context open_context(const std::vector<Device>& devices);

/// The variables by which the user has changed the sizes of segments and queues.
std::string sizes_set_by_user();

/// The words of the form `transport/device` in those lines of UCX's printout that hold `marker`.
std::vector<Device> devices_in(const std::string& printout, std::string_view marker);

/// Memory that UCX knows.
class Mapping final : public Registration {
 public:
  Mapping(const Context& context, std::span<std::byte> bytes, ucs_memory_type_t type,
          bool is_writable);

  const std::string& key() const override { return key_; }
  ucs_memory_type_t type() const { return type_; }
  ucp_mem_h handle() const { return handle_.get(); }

 private:
  std::shared_ptr<ucp_mem> handle_;
  ucs_memory_type_t type_;
  std::string key_;
};

}  // namespace stepwatch::transport::ucx
