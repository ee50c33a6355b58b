#include "runtime/recorder/keeper.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <memory>
#include <string>
#include <system_error>

#include "runtime/recorder/host.h"
#include "runtime/recorder/ledger.h"
#include "runtime/recorder/mirror.h"

namespace stepwatch::record::keeper {
namespace {

constexpr Chore::Pause kPause{100};

/// Never destroyed.
constinit std::atomic<Chore*> chore = nullptr;

struct Ward {
  Ledger::Entry* entry;
  std::string path;
  OwnFile original;
};

/// By serial number.
using Wards = std::map<std::uint64_t, Ward>;

void take_in(Wards& wards) {
  const Ledger& ledger = Ledger::get();
  const pid_t self = ::getpid();
  for (Ledger::Entry& entry : ledger.entries()) {
    const std::uint64_t serial = entry.serial;
    if (entry.keeper != self || wards.contains(serial)) continue;
    const Ledger::Paths paths = ledger.paths_of(entry);
    if (entry.serial != serial) continue;
    try {
      wards.emplace(serial, Ward{&entry, paths.file.data(),
                                 OwnFile(paths.original.data(), O_RDONLY | O_NOFOLLOW)});
    } catch (const std::system_error&) {
      entry.keeper = 0;
    }
    // Without a name, it cannot be left behind.
    ::unlink(paths.original.data());
  }
}

/// Returns whether it needs no more keeping.
bool see_to(std::uint64_t serial, const Ward& ward) {
  if (ward.entry->serial != serial || ward.entry->keeper == 0) return true;
  try {
    struct flock whole = {.l_type = F_RDLCK, .l_whence = SEEK_SET};
    ::fcntl(ward.original.descriptor(), F_OFD_GETLK, &whole);
    if (whole.l_type != F_UNLCK) return false;
    if (ward.entry->keeper != 0) Mirror(ward.original, ward.path).finish();
  } catch (const std::system_error& error) {
    warn("cannot finish " + ward.path + ": " + error.what());
  }
  if (ward.entry->serial == serial) ward.entry->keeper = 0;
  return true;
}

}  // namespace

void start() {
  if (chore != nullptr) return;
  const std::span keepers = Ledger::get().keepers();
  chore = new Chore("stepwatch-keep", [wards = std::make_shared<Wards>()] {
    take_in(*wards);
    std::erase_if(*wards, [](const auto& ward) { return see_to(ward.first, ward.second); });
    return kPause;
  });
  for (std::atomic<pid_t>& place : keepers) {
    if (pid_t old = place; !is_alive(old) && place.compare_exchange_strong(old, ::getpid())) return;
  }
}

pid_t find() {
  const std::span keepers = Ledger::get().keepers();
  for (const pid_t ancestor : ancestors()) {
    if (std::ranges::any_of(keepers, [&](pid_t one) { return one == ancestor; })) return ancestor;
  }
  return 0;
}

void forget_after_fork() noexcept { chore = nullptr; }

void flush(Chore::Pause limit) {
  if (Chore* running = chore) running->flush(limit);
}

}  // namespace stepwatch::record::keeper
