#include "runtime/transport/fabric/ucx/privacy.h"

#include <dlfcn.h>
#include <sys/shm.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <bit>
#include <cerrno>
#include <cstdint>

#include "runtime/transport/fabric/ucx/imports.h"

namespace stepwatch::transport::ucx {
namespace {

/// UCX would let the whole group in. Its segments hold the data, and pointers that it follows.
int create_private_segment(key_t key, std::size_t size, int flags) {
  return shmget(key, size, flags & ~(S_IRWXG | S_IRWXO));
}

/// The number in a stale address may now be that of another user's segment, which would then say
/// where in this process UCX is to write.
void* attach_own_segment(int id, const void* address, int flags) {
  auto* const failed = std::bit_cast<void*>(std::intptr_t{-1});
  void* segment = shmat(id, address, flags);
  if (segment == failed) return failed;
  shmid_ds status{};
  if (shmctl(id, IPC_STAT, &status) == 0 && status.shm_perm.cuid == geteuid()) return segment;
  shmdt(segment);
  errno = EACCES;
  return failed;
}

/// Anyone can send to the socket that wakes a port. UCX ignores what a datagram says, but takes an
/// empty one for a closed connection, and aborts.
ssize_t receive_wake_up(int socket, void* buffer, std::size_t size, int flags, sockaddr* sender,
                        socklen_t* sender_size) {
  const ssize_t received = recvfrom(socket, buffer, size, flags, sender, sender_size);
  int type = 0;
  socklen_t type_size = sizeof type;
  const bool is_empty_datagram = received == 0 && size > 0 &&
                                 getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &type_size) == 0 &&
                                 type == SOCK_DGRAM;
  return is_empty_datagram ? 1 : received;
}

}  // namespace

bool keep_other_users_out(void* handle) {
  const void* libucs = dlsym(handle, "ucs_status_string");
  const void* libuct = dlsym(handle, "uct_query_components");
  // No memory is at stake in this one, so a UCX that wakes in another way is not refused.
  redirect_import(libuct, "recvfrom", reinterpret_cast<void*>(receive_wake_up));
  return redirect_import(libucs, "shmget", reinterpret_cast<void*>(create_private_segment)) &&
         redirect_import(libuct, "shmat", reinterpret_cast<void*>(attach_own_segment));
}

}  // namespace stepwatch::transport::ucx
