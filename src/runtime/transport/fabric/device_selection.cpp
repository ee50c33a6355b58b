#include "runtime/transport/fabric/device_selection.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "base/text.h"

namespace stepwatch::transport {
namespace {

constexpr std::string_view kLoopback = "lo";

/// They copy between a device and its own host.
bool is_copier(const Device& device) { return device.transport.ends_with("_copy"); }

/// Through the others, a stopped process could write into its peer long after it was cut off, or
/// UCX would open whatever file now has the number in a stale address.
bool is_safe_shared_memory(const Device& device) { return device.transport == "sysv"; }

bool is_asked_for(const Device& device, const std::string& transport) {
  const std::string family = family_of(device);
  return !family.empty() &&
         (transport == "auto" || transport == family || transport == device.transport);
}

/// `mlx5_0` stands for all of its ports.
bool is_named(const Device& device, const std::string& name) {
  return device.name == name || device.name.starts_with(name + ":");
}

/// NCCL and HCCL take prefixes, or whole names after `=`, and all but these after `^`.
bool is_listed(std::string_view list, const std::string& interface, bool is_exact) {
  const bool is_inverted = list.starts_with('^');
  list.remove_prefix(is_inverted ? 1 : 0);
  is_exact = is_exact || list.starts_with('=');
  list.remove_prefix(list.starts_with('=') ? 1 : 0);
  std::istringstream entries{std::string(list)};
  for (std::string entry; std::getline(entries >> std::ws, entry, ',');) {
    if (entry.empty()) continue;
    if (is_exact ? interface == entry : interface.starts_with(entry)) return !is_inverted;
  }
  return is_inverted;
}

void add_once(std::vector<std::string>& list, const std::string& item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(item);
}

}  // namespace

std::string process_environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string family_of(const Device& device) {
  const std::string& name = device.transport;
  if (name == "self" || is_copier(device) || name.ends_with("_ipc")) return "";
  if (is_any_of(name, {"sysv", "posix", "cma", "knem", "xpmem"})) return "shm";
  if (starts_with_any(name, {"rc_", "dc_", "ud_", "gga_", "srd"})) return "rdma";
  return name;
}

bool is_on_network(const Device& device) { return !is_any_of(family_of(device), {"", "shm"}); }

Reach reach_of(const std::vector<Device>& devices) {
  Reach reach;
  for (const Device& device : devices) {
    if (family_of(device) == "shm") reach.shared_memory = true;
    if (is_on_network(device)) (device.name == kLoopback ? reach.loopback : reach.network) = true;
  }
  return reach;
}

std::vector<std::string> full_names(const std::vector<Device>& devices) {
  std::vector<std::string> names;
  for (const Device& device : devices) add_once(names, device.full_name());
  return names;
}

DeviceSelection::DeviceSelection(std::vector<Device> found,
                                 const std::vector<std::string>& interfaces,
                                 const Environment& environment)
    : found_(std::move(found)), has_named_interfaces_(!interfaces.empty()) {
  for (const char* name : {"UCX_TLS", "UCX_NET_DEVICES", "UCX_SHM_DEVICES"}) {
    const std::string value = environment(name);
    if (!value.empty()) narrowed_by_ += fmt::format(" {}={}", name, value);
  }
  if (!narrowed_by_.empty()) narrowed_by_.insert(0, " under");
  if (has_named_interfaces_) {
    permit_named(interfaces);
  } else if (!environment("UCX_NET_DEVICES").empty()) {
    for (const Device& device : found_) add_once(open_, device.name);
  } else if (!permit_like_job(environment)) {
    open_.emplace_back(kLoopback);
  }
}

void DeviceSelection::permit_named(const std::vector<std::string>& interfaces) {
  std::vector<std::string> known;
  for (const Device& device : found_) {
    if (is_on_network(device)) add_once(known, device.name);
  }
  for (const std::string& name : interfaces) {
    bool is_known = false;
    for (const Device& device : found_) {
      if (!is_on_network(device) || !is_named(device, name)) continue;
      add_once(open_, device.name);
      is_known = true;
    }
    if (!is_known) {
      throw Error(Failure::kUnavailable,
                  fmt::format("UCX has no interface `{}` that is up{}; it has [{}]", name,
                              narrowed_by_, fmt::join(known, ", ")));
    }
  }
}

bool DeviceSelection::permit_like_job(const Environment& environment) {
  for (const char* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME", "HCCL_SOCKET_IFNAME"}) {
    const std::string list = environment(name);
    for (const Device& device : found_) {
      if (device.transport == "tcp" && is_listed(list, device.name, name[0] == 'G')) {
        add_once(open_, device.name);
      }
    }
    if (!open_.empty()) break;
  }
  if (open_.empty() || open_ == std::vector{std::string(kLoopback)}) return false;
  // Such a variable names only the sockets of a job whose data goes over its RDMA cards.
  for (const Device& device : found_) {
    if (is_on_network(device) && device.transport != "tcp") add_once(open_, device.name);
  }
  return true;
}

bool DeviceSelection::may_open(const Device& device, const std::string& transport) const {
  if (!is_on_network(device)) return is_safe_shared_memory(device) || transport == device.transport;
  const bool is_wanted = has_named_interfaces_ || transport != "auto";
  return is_wanted && std::ranges::find(open_, device.name) != open_.end();
}

std::vector<Device> DeviceSelection::permitted(const std::string& transport) const {
  std::vector<Device> devices;
  for (const Device& device : found_) {
    if (is_asked_for(device, transport) && may_open(device, transport)) devices.push_back(device);
  }
  return devices;
}

std::string DeviceSelection::obstacle(const std::string& transport) const {
  if (!permitted(transport).empty()) return "";
  if (transport == "auto") {
    return fmt::format(
        "UCX finds no System V shared memory{}, and a network opens only where `transport` or "
        "`interfaces` names it",
        narrowed_by_);
  }
  std::vector<std::string> closed;
  for (const Device& device : found_) {
    if (is_asked_for(device, transport) && is_on_network(device)) add_once(closed, device.name);
  }
  if (!closed.empty()) {
    return fmt::format("none of its interfaces is named ({})", fmt::join(closed, ", "));
  }
  return fmt::format("UCX finds no device for it{}", narrowed_by_);
}

std::vector<Availability> DeviceSelection::availability() const {
  std::vector<std::string> families = {"shm", "tcp", "rdma"};
  for (const Device& device : found_) {
    if (is_on_network(device)) add_once(families, family_of(device));
  }
  std::vector<Availability> list;
  for (const std::string& name : families) {
    list.push_back({name, full_names(permitted(name)), obstacle(name)});
  }
  return list;
}

std::vector<Device> DeviceSelection::choose(const std::string& transport) const {
  std::vector<Device> devices = permitted(transport);
  if (devices.empty()) {
    std::vector<std::string> others;
    for (const Availability& other : availability()) {
      if (!other.devices.empty()) others.push_back(other.name);
    }
    throw Error(Failure::kUnavailable,
                fmt::format("the transport `{}` is not available: {}; available are [{}]",
                            transport, obstacle(transport), fmt::join(others, ", ")));
  }
  std::ranges::copy_if(found_, std::back_inserter(devices), is_copier);
  return devices;
}

std::string DeviceSelection::explain(const std::string& transport, const std::string& family,
                                     bool is_on_this_host) const {
  if (transport != "auto") return fmt::format("`{}` was asked for", transport);
  if (family == "shm") return "the peer is on this host";
  const auto why_not = [&](const std::string& better) {
    const std::string cause = obstacle(better);
    return fmt::format("not {}: {}", better,
                       cause.empty() ? "UCX cannot reach the peer by it" : cause);
  };
  const std::string place = is_on_this_host ? why_not("shm") : "the peer is on another host";
  return family == "tcp" ? place + "; " + why_not("rdma") : place;
}

}  // namespace stepwatch::transport
