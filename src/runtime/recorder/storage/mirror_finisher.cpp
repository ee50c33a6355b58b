#include "runtime/recorder/storage/mirror_finisher.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <system_error>

#include "runtime/recorder/host/host.h"
#include "runtime/recorder/storage/mirror.h"
#include "runtime/recorder/storage/shared_file_table.h"

namespace stepwatch::recorder::mirror_finisher {
namespace {

constexpr PeriodicThread::Pause kPause{100};

/// Never destroyed.
constinit std::atomic<PeriodicThread*> thread = nullptr;

struct WatchedMirror {
  SharedFileTable::Entry* entry;
  std::string path;
  PrivateFile original;
};

/// By serial number.
using WatchedMirrors = std::map<std::uint64_t, WatchedMirror>;

void watch_new(WatchedMirrors& mirrors) {
  const SharedFileTable& table = SharedFileTable::get();
  const pid_t self = ::getpid();
  for (SharedFileTable::Entry& entry : table.entries()) {
    const std::uint64_t serial = entry.serial;
    if (entry.finisher != self || mirrors.contains(serial)) continue;
    const SharedFileTable::Paths paths = table.paths_of(entry);
    if (entry.serial != serial) continue;
    try {
      mirrors.emplace(serial,
                      WatchedMirror{&entry, paths.file.data(),
                                    PrivateFile(paths.original.data(), O_RDONLY | O_NOFOLLOW)});
    } catch (const std::system_error&) {
      entry.finisher = 0;
    }
    // Without a name, it cannot be left behind.
    ::unlink(paths.original.data());
  }
}

/// Returns whether it needs no more keeping.
bool finish_if_ended(std::uint64_t serial, const WatchedMirror& mirror) {
  if (mirror.entry->serial != serial || mirror.entry->finisher == 0) return true;
  try {
    struct flock whole = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
    ::fcntl(mirror.original.descriptor(), F_OFD_GETLK, &whole);
    if (whole.l_type != F_UNLCK) return false;
    if (mirror.entry->finisher != 0) Mirror(mirror.original, mirror.path).finish();
  } catch (const std::system_error& error) {
    warn("cannot finish " + mirror.path + ": " + error.what());
  }
  if (mirror.entry->serial == serial) mirror.entry->finisher = 0;
  return true;
}

}  // namespace

void start() {
  if (thread != nullptr) return;
  const std::span finishers = SharedFileTable::get().finishers();
  thread = new PeriodicThread("stepwatch-keep", [mirrors = std::make_shared<WatchedMirrors>()] {
    watch_new(*mirrors);
    std::erase_if(*mirrors,
                  [](const auto& mirror) { return finish_if_ended(mirror.first, mirror.second); });
    return kPause;
  });
  for (std::atomic<pid_t>& place : finishers) {
    if (pid_t old = place; !is_alive(old) && place.compare_exchange_strong(old, ::getpid())) return;
  }
}

pid_t find() {
  const std::span finishers = SharedFileTable::get().finishers();
  for (const pid_t ancestor : ancestors()) {
    if (std::ranges::any_of(finishers, [&](pid_t one) { return one == ancestor; })) return ancestor;
  }
  return 0;
}

void forget_after_fork() noexcept { thread = nullptr; }

void flush(PeriodicThread::Pause limit) {
  if (PeriodicThread* running = thread) running->flush(limit);
}

}  // namespace stepwatch::recorder::mirror_finisher
