#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

/// The little of UCX that the transport uses. `ucx/` implements it, or else `without_ucx/`.
/// A fabric and its registrations are for any thread, a port and its endpoints for one at a time.
namespace stepwatch::transport {

/// A transport of UCX on one device: `tcp` on `lo`.
struct Device {
  std::string transport;
  std::string name;

  std::string full_name() const { return transport + "/" + name; }
  bool operator==(const Device&) const = default;
};

class Registration {
 public:
  virtual ~Registration() = default;
  /// What a peer needs to get or put.
  virtual const std::string& key() const = 0;
};

/// Local memory that UCX can move.
struct RegisteredSpan {
  std::span<std::byte> bytes;
  /// Null if there are no bytes.
  const Registration* registration = nullptr;
};

/// What carries the data of a connection.
struct Route {
  std::vector<Device> devices;
  /// Whether gets and puts are the fabric's own, and not emulated.
  bool is_one_sided = false;
  /// The most that arrives in one piece. More would have to be put together in a buffer first.
  std::size_t segment_bytes = 0;
};

/// A connection. Destroying it cancels what is under way, and ends the peer's access through it.
class Endpoint {
 public:
  virtual ~Endpoint() = default;

  virtual void send(std::string message) = 0;
  virtual void send(std::string header, const RegisteredSpan& segment) = 0;
  virtual void get(const RegisteredSpan& into, std::uint64_t address, const std::string& key) = 0;
  virtual void put(const RegisteredSpan& from, std::uint64_t address, const std::string& key) = 0;
  /// Completes when the puts before it have arrived.
  virtual void flush() = 0;

  /// Operations are counted as they are issued, and as they and all before them complete.
  virtual std::uint64_t issued() const = 0;
  virtual std::uint64_t completed() = 0;
  /// Set once anything has failed. Ask after `completed`, which counts failures too.
  virtual const std::optional<std::string>& failure() const = 0;

  virtual Route route() const = 0;
};

/// Where messages arrive. It must outlive its endpoints.
class Port {
 public:
  virtual ~Port() = default;

  /// Called with each segment, from within `progress` or the end of an endpoint.
  std::function<void(std::string_view header, std::span<const std::byte> bytes)> on_segment;

  virtual std::string address() const = 0;
  virtual std::unique_ptr<Endpoint> connect(const std::string& address) = 0;
  /// True if anything happened.
  virtual bool progress() = 0;
  virtual std::vector<std::string> take_messages() = 0;
  /// A descriptor to sleep on, which is not sure to wake for everything.
  virtual int arm() = 0;
};

class Fabric {
 public:
  virtual ~Fabric() = default;

  virtual std::string version() const = 0;
  /// The user's settings of buffer sizes. A sender takes its own for those of its receiver.
  virtual std::string sizes() const = 0;
  virtual std::unique_ptr<Port> open_port() = 0;
  /// `kind` is that of a DeviceAccess, or `host`. Null if UCX cannot move that kind here.
  virtual std::shared_ptr<Registration> register_memory(std::span<std::byte> bytes,
                                                        std::string_view kind,
                                                        bool is_writable) = 0;
};

/// All that UCX has under the user's own settings.
std::vector<Device> find_devices();

std::shared_ptr<Fabric> open_fabric(const std::vector<Device>& devices);

}  // namespace stepwatch::transport
