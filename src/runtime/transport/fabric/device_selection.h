#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/transport/fabric/fabric.h"
#include "runtime/transport/protocol/descriptor.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport {

/// The value of a variable, or an empty string.
using Environment = std::function<std::string(const char*)>;

std::string process_environment(const char* name);

/// `shm`, `tcp`, `rdma`, a plug-in's own name, or empty for what carries nothing between processes.
std::string family_of(const Device& device);

/// Whether UCX_NET_DEVICES decides about it.
bool is_on_network(const Device& device);

Reach reach_of(const std::vector<Device>& devices);
std::vector<std::string> full_names(const std::vector<Device>& devices);

/// Which of UCX's devices a worker may open, and why not the others.
///
/// UCX authenticates nobody, so a network opens only if the worker's own options name it or its
/// transport. The environment only says which devices a transport that was named is to use.
class DeviceSelection {
 public:
  DeviceSelection(std::vector<Device> found, const std::vector<std::string>& interfaces,
                  const Environment& environment);

  std::vector<Availability> availability() const;
  /// Throws if `transport` is not available.
  std::vector<Device> choose(const std::string& transport) const;
  /// Why a connection uses `family`, when `transport` was asked for.
  std::string explain(const std::string& transport, const std::string& family,
                      bool is_on_this_host) const;

 private:
  void permit_named(const std::vector<std::string>& interfaces);
  bool permit_like_job(const Environment& environment);
  bool may_open(const Device& device, const std::string& transport) const;
  std::vector<Device> permitted(const std::string& transport) const;
  std::string obstacle(const std::string& transport) const;

  std::vector<Device> found_;
  /// Network devices by name.
  std::vector<std::string> open_;
  /// What the user has narrowed UCX's devices by, such as ` under UCX_TLS=tcp`.
  std::string narrowed_by_;
  bool has_named_interfaces_ = false;
};

}  // namespace stepwatch::transport
