#pragma once

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "format/environment.h"

/// A launch is the processes on one host that descend from one `stepwatch run`, or from one
/// process that began to record. They share a table: a file in memory, which leaves nothing
/// behind however they end. A process finds it among its own descriptors or its ancestors'.
namespace stepwatch::launch {

/// The launch's id follows, in hexadecimal. The number changes with the table's layout.
constexpr std::string_view kTableName = "stepwatch-ledger-1-";

/// Out of the program's way, and below the usual limit of 1024.
constexpr int kFirstDescriptor = 1000;
constexpr int kDescriptors = 8;

/// Begins a launch with an empty table, which stays open. Returns its descriptor, or -1.
inline int begin(bool outlasts_exec) {
  const std::string name =
      std::string(kTableName) + environment::random_suffix() + environment::random_suffix();
  const int made = ::memfd_create(name.c_str(), MFD_CLOEXEC | MFD_ALLOW_SEALING);
  if (made < 0) return -1;
  ::fcntl(made, F_ADD_SEALS, F_SEAL_SHRINK);
  const int moved = ::fcntl(made, outlasts_exec ? F_DUPFD : F_DUPFD_CLOEXEC, kFirstDescriptor);
  ::close(made);
  return moved;
}

}  // namespace stepwatch::launch
