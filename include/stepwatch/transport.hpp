// Moves memory between the processes of a job, over UCX. It needs C++20 and
// libstepwatch-transport.so. docs/transport.md has the trust model: read it before naming a
// network transport or an interface.
//
//   Worker worker;
//   Region region = worker.register_memory(std::as_writable_bytes(std::span(weights)));
//   ... give region.descriptor() to peers, and get theirs ...
//   Transfer transfer = worker.read(peer_descriptor, region);
//   worker.wait({&transfer, 1}, 5s);
//
// Any thread may use a worker and what it made, though not a forked child. Failures throw Error.
#ifndef STEPWATCH_TRANSPORT_HPP
#define STEPWATCH_TRANSPORT_HPP

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch::transport {

class Engine;
class Heap;
class TransferState;
struct Memory;

#pragma GCC visibility push(default)

enum class Failure : std::uint8_t {
  kUnavailable,    ///< The transport, interface, NUMA node or memory that was asked for.
  kInvalid,        ///< The request: out of bounds, into read-only memory, or on what is closed.
  kBadDescriptor,  ///< Damaged, foreign, or of a region that has been closed.
  kPeerLost,       ///< The peer has ended, has closed its worker, or cannot be reached.
  kTimeout,
  kCancelled,
  kChecksum,
  kCopy,   ///< One of the caller's copy functions threw.
  kInUse,  ///< A transfer of this worker still uses the region.
};

class Error : public std::runtime_error {
 public:
  Error(Failure failure, const std::string& message)
      : std::runtime_error(message), failure_(failure) {}
  Failure failure() const noexcept { return failure_; }

 private:
  Failure failure_;
};

using Duration = std::chrono::nanoseconds;

struct Availability {
  std::string name;                  ///< `shm`, `tcp`, `rdma`, or a plug-in's own.
  std::vector<std::string> devices;  ///< Such as `tcp/lo`. Empty if it is not available.
  std::string obstacle;              ///< Why it is not.
};

/// What a worker with these `interfaces` would open if it named each transport. This loads UCX, and
/// listens nowhere.
std::vector<Availability> available(const std::vector<std::string>& interfaces = {});

struct Options {
  /// `auto`, `shm`, `tcp`, `rdma`, or the name of any one transport of UCX. `auto` is shared
  /// memory, and whatever runs on `interfaces`.
  std::string transport = "auto";
  /// Such as `eth0` or `mlx5_0:1`. A network that is named here or by `transport` is not
  /// authenticated: whoever reaches the worker over it can read and write the whole process.
  std::vector<std::string> interfaces;
  /// Pinned memory of at least 8 MiB, for device memory to pass through. It must outlive the
  /// worker, which otherwise maps and locks 32 MiB on first use.
  std::span<std::byte> staging;
};

struct Connection {
  std::string transport;
  std::vector<std::string> devices;
  std::string reason;
};

/// How to reach memory that the processor cannot address. The functions are called on a thread of
/// the worker, with an offset into the region, and return when their copy is complete.
struct DeviceAccess {
  std::function<void(std::size_t offset, std::span<std::byte> host)> to_host;
  std::function<void(std::size_t offset, std::span<const std::byte> host)> to_device;
  /// `cuda` or `rocm` lets UCX move the memory itself where it can.
  std::string kind;
};

/// Registered memory. Destroying it cancels the transfers that use it.
class Region {
 public:
  Region(Region&& other) noexcept;
  Region& operator=(Region&& other) noexcept;
  ~Region();

  std::byte* data() const;
  std::size_t size() const;
  /// Bytes that let a peer read the region, and write it unless it is read-only. They hold the
  /// worker's secret, so give them only to the job.
  std::string descriptor() const;
  /// For an arena's region, a pointer that keeps its bytes from being unmapped or handed out again.
  std::shared_ptr<std::byte> share() const;

  /// Afterwards nothing touches the memory. It throws while a transfer of this worker uses the
  /// region. A peer gets a second to finish what it has been granted, and is then cut off.
  void close();

 private:
  friend class Arena;
  friend class Worker;
  Region(std::shared_ptr<Engine> engine, Memory memory);

  std::shared_ptr<Engine> engine_;
  std::unique_ptr<Memory> memory_;
};

struct ArenaOptions {
  /// False registers each region as it is handed out, so that unused parts are never pinned.
  bool register_whole = true;
  /// By default, the node of the worker's network device where that is known.
  std::optional<int> numa_node;
};

/// One mapping that hands out regions. It is unmapped when it and its regions are gone.
class Arena {
 public:
  /// The region's content is unspecified. `alignment` is a power of two.
  Region allocate(std::size_t size, std::size_t alignment = 64);
  std::size_t free_bytes() const;
  std::optional<int> numa_node() const;

 private:
  friend class Worker;
  Arena(std::shared_ptr<Engine> engine, std::size_t size, const ArenaOptions& options);

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<Heap> heap_;
};

/// A stretch of a local region, and of a peer's. Nothing here need outlive `read` or `write`,
/// except that the region is in use until the transfer is over.
struct Piece {
  const Region* local = nullptr;
  std::string_view remote;
  std::size_t local_offset = 0;
  std::size_t remote_offset = 0;
  /// By default, all of the source from its offset on.
  std::optional<std::size_t> size;
};

enum class Verify : bool { kNo, kYes };

/// A handle. The transfer goes on without it.
class Transfer {
 public:
  /// Whether it was over, in success or failure, within `timeout`. It goes on if not.
  bool is_over(Duration timeout = {}) const;
  /// Empty until it has failed.
  std::optional<Error> error() const;
  /// Fails it unless it is over. Afterwards nothing touches its local memory.
  void cancel() const;

 private:
  friend class Worker;
  Transfer(std::shared_ptr<Engine> engine, std::shared_ptr<TransferState> state);

  std::shared_ptr<Engine> engine_;
  std::shared_ptr<TransferState> state_;
};

/// Serves its regions to peers from a thread of its own, and moves data to and from theirs.
class Worker {
 public:
  /// Gets a failed transfer's place in the list, and returns true to forgive the error.
  using Handler = std::function<bool(std::size_t index, const Error& error)>;

  explicit Worker(const Options& options = {});
  Worker(Worker&&) noexcept = default;
  Worker& operator=(Worker&& other) noexcept;
  ~Worker();

  /// The transports and devices that it has opened.
  std::vector<std::string> devices() const;
  /// Connects to the owner of `descriptor` if need be, and says what carries the data.
  Connection connection(std::string_view descriptor, Duration timeout);

  Region register_memory(std::span<std::byte> memory);
  /// Peers can only read it, and it can only be written from.
  Region register_memory(std::span<const std::byte> memory);
  Region register_device(void* address, std::size_t size, DeviceAccess access);
  Arena arena(std::size_t size, const ArenaOptions& options = {});

  /// These check every piece before they start any, and return at once. The pieces may be of
  /// several peers.
  Transfer read(std::span<const Piece> pieces, Verify verify = Verify::kNo);
  Transfer write(std::span<const Piece> pieces, Verify verify = Verify::kNo);
  Transfer read(std::string_view descriptor, const Region& into, Verify verify = Verify::kNo);
  Transfer write(const Region& from, std::string_view descriptor, Verify verify = Verify::kNo);

  /// Waits for all, cancels those that are not over by the one deadline, and then throws the first
  /// error that `forgive` does not forgive. Either way, nothing touches their local memory again.
  static void wait(std::span<const Transfer> transfers, Duration timeout,
                   const Handler& forgive = {});

  /// Cancels its transfers, cuts off its peers, and closes its regions.
  void close() noexcept;

 private:
  Transfer start(std::span<const Piece> pieces, bool is_write, Verify verify);

  std::shared_ptr<Engine> engine_;
};

#pragma GCC visibility pop

}  // namespace stepwatch::transport

#endif  // STEPWATCH_TRANSPORT_HPP
