#include "runtime/transport/fabric/ucx/context.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <set>
#include <sstream>

#include "runtime/transport/fabric/device_selection.h"
#include "runtime/transport/protocol/process.h"

namespace stepwatch::transport::ucx {
namespace {

struct Setting {
  std::string_view section;
  std::string_view name;
  std::string value;
};

std::vector<Setting> settings() {
  return {
      {"TCP_", "TX_SEG_SIZE", std::to_string(kTcpSegmentBytes)},
      {"TCP_", "RX_SEG_SIZE", std::to_string(kTcpSegmentBytes)},
      // A connect that blocks would hold up every deadline.
      {"TCP_", "CONN_NB", "y"},
      // This put writes wherever it is told, even after its endpoint was closed.
      {"TCP_", "PUT_ENABLE", "n"},
      // Without it, asking to hear of a peer's death silently replaces shared memory with tcp.
      {"MM_", "ERROR_HANDLING", "y"},
      {"MM_", "SEG_SIZE", std::to_string(kSharedSegmentBytes)},
      {"MM_", "FIFO_SIZE", "32"},
      {"MM_", "FIFO_ELEM_SIZE", "128"},
      {"MM_", "RX_BUFS_GROW", "64"},
      {"", "KEEPALIVE_INTERVAL", "200ms"},
      // A message never waits for its sender to do more.
      {"", "RNDV_THRESH", "inf"},
      // The cache of registrations relies on the memory hooks.
      {"", "RCACHE_ENABLE", "n"},
      // Each version knows only one spelling of a transport's setting, and both are given.
      {"", "WARN_INVALID_CONFIG", "n"},
  };
}

/// The user's variables that take its place, each as `name=value`.
std::vector<std::string> overrides_of(const Setting& setting) {
  std::vector<std::string_view> sections = {"", setting.section};
  if (setting.section == "MM_") sections.insert(sections.end(), {"SM_", "SYSV_", "POSIX_"});
  std::vector<std::string> overrides;
  for (const std::string_view section : sections) {
    const std::string name = fmt::format("UCX_{}{}", section, setting.name);
    if (const char* value = std::getenv(name.c_str())) overrides.push_back(name + "=" + value);
  }
  return overrides;
}

void apply_settings(ucp_config_t* config) {
  for (const Setting& setting : settings()) {
    if (!overrides_of(setting).empty()) continue;
    const std::string name(setting.name);
    const std::string section(setting.section);
    ucp().config_modify(config, (section + name).c_str(), setting.value.c_str());
    if (section == "TCP_") ucp().config_modify(config, name.c_str(), setting.value.c_str());
    if (section != "MM_") continue;
    for (const char* transport : {"SYSV_", "POSIX_"}) {
      ucp().config_modify(config, (transport + name).c_str(), setting.value.c_str());
    }
  }
}

void restrict_to(ucp_config_t* config, const std::vector<Device>& devices) {
  std::set<std::string> transports;
  std::set<std::string> interfaces;
  for (const Device& device : devices) {
    transports.insert(device.transport);
    if (is_on_network(device)) interfaces.insert(device.name);
  }
  const auto set = [&](const char* name, const std::set<std::string>& list) {
    const std::string value = fmt::format("{}", fmt::join(list, ","));
    check(ucp().config_modify(config, name, value.c_str()), "take a list of devices");
  };
  set("TLS", transports);
  set("NET_DEVICES", interfaces);
}

}  // namespace

Context open_context(const std::vector<Device>& devices) {
  const Library& library = ucp();
  const ScopedLogCapture log_capture;
  ucp_config_t* config = nullptr;
  check(library.config_read(nullptr, nullptr, &config), "read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     library.config_release);
  apply_settings(config);
  if (!devices.empty()) restrict_to(config, devices);

  ucp_params_t params{};
  params.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_MT_WORKERS_SHARED;
  params.features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP;
  params.mt_workers_shared = 1;
  ucp_context_h context = nullptr;
  // It logs a mismatch with the headers, though both directions work.
  check(library.init_version(library.major, library.minor, &params, config, &context), "start");
  return {context, [fork_detector = ForkDetector()](ucp_context_h owned) {
            const ScopedLogCapture closing;
            if (!fork_detector.has_forked()) ucp().cleanup(owned);
          }};
}

std::string sizes_set_by_user() {
  std::vector<std::string> sizes;
  for (const Setting& setting : settings()) {
    if (!setting.name.ends_with("_SIZE")) continue;
    for (std::string& size : overrides_of(setting)) sizes.push_back(std::move(size));
  }
  return fmt::format("{}", fmt::join(sizes, " "));
}

std::vector<Device> devices_in(const std::string& printout, std::string_view marker) {
  std::vector<Device> devices;
  std::istringstream lines(printout);
  for (std::string line; std::getline(lines, line);) {
    const std::size_t slash = line.find('/');
    if (slash == std::string::npos || line.find(marker) == std::string::npos) continue;
    const std::size_t start = line.find_last_of(" :", slash) + 1;
    devices.push_back({line.substr(start, slash - start),
                       line.substr(slash + 1, line.find(' ', slash) - slash - 1)});
  }
  return devices;
}

Mapping::Mapping(const Context& context, std::span<std::byte> bytes, ucs_memory_type_t type,
                 bool is_writable)
    : type_(type) {
  const ScopedLogCapture log_capture;
  ucp_mem_map_params_t params{};
  params.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                      UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE | UCP_MEM_MAP_PARAM_FIELD_PROT;
  params.address = bytes.data();
  params.length = bytes.size();
  params.memory_type = type;
  params.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ;
  if (is_writable) params.prot |= UCP_MEM_MAP_PROT_LOCAL_WRITE | UCP_MEM_MAP_PROT_REMOTE_WRITE;
  ucp_mem_h handle = nullptr;
  check(ucp().mem_map(context.get(), &params, &handle), "register the memory");
  handle_ = {handle, [context, fork_detector = ForkDetector()](ucp_mem_h owned) {
               if (!fork_detector.has_forked()) ucp().mem_unmap(context.get(), owned);
             }};

  void* packed = nullptr;
  std::size_t size = 0;
  check(ucp().rkey_pack(context.get(), handle, &packed, &size), "make a key for the memory");
  key_.assign(static_cast<const char*>(packed), size);
  ucp().rkey_buffer_release(packed);
}

}  // namespace stepwatch::transport::ucx
