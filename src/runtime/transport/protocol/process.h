#pragma once

#include <unistd.h>

#include <cstdint>
#include <string>

namespace stepwatch::transport {

/// Tells a process from every other, on any host and at any time.
struct Process {
  std::string host;
  std::string boot;
  std::uint64_t network_namespace = 0;
  std::uint64_t ipc_namespace = 0;
  std::uint64_t pid_namespace = 0;
  std::int32_t pid = 0;
  /// 0 where /proc does not show the process under its own number.
  std::uint64_t start_time = 0;

  static Process current();

  bool shares_memory_with(const Process& other) const {
    return boot == other.boot && ipc_namespace == other.ipc_namespace;
  }
  bool shares_loopback_with(const Process& other) const {
    return boot == other.boot && network_namespace == other.network_namespace;
  }

  /// Whether `other` is known to have ended. UCX does not notice a death over shared memory until
  /// the process is reaped, nor over tcp while a forked child holds its sockets.
  bool sees_end_of(const Process& other) const;

  /// "process 4711 on node3".
  std::string name() const;
};

/// Tells an object that it is in a forked child, which must leave what it owns alone.
class ForkDetector {
 public:
  bool has_forked() const { return getpid() != pid_; }

 private:
  pid_t pid_ = getpid();
};

/// Never the same twice, in any process.
std::uint64_t random_id();

}  // namespace stepwatch::transport
