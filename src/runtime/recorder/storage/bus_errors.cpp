#include "runtime/recorder/storage/bus_errors.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <utility>

#include "format/recording.h"

namespace stepwatch::recorder::bus_errors {

/// Never freed, so that a handler can walk the list at any moment.
struct Protection::Slot {
  /// Null while the slot is free.
  std::atomic<std::atomic<bool>*> is_lost;
  std::atomic<char*> block;
  Slot* next;
};

namespace {

using recording::kBlockBytes;
using Action = struct sigaction;

constinit std::atomic<Protection::Slot*> slots = nullptr;

/// Handlers chain to the one that they displaced. If ours had one memory of that, getting in front
/// of a handler that chains to ours would close a circle. So each layer is a function of its own.
constexpr std::size_t kMostLayers = 8;
constinit std::array<Action, kMostLayers> displaced = {};
constinit std::size_t layers = 0;

/// Returns whether there was any block for which `is_cut` holds.
template <class IsCut>
bool replace_blocks(IsCut is_cut) {
  bool has_replaced = false;
  for (Protection::Slot* slot = slots; slot != nullptr; slot = slot->next) {
    std::atomic<bool>* is_lost = slot->is_lost;
    char* block = slot->block;
    if (is_lost == nullptr || block == nullptr || !is_cut(block)) continue;
    *is_lost = true;
    has_replaced |= ::mmap(block, kBlockBytes, PROT_READ | PROT_WRITE,
                           MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
  }
  return has_replaced;
}

bool absorb(const siginfo_t& info) {
  if (info.si_code == BUS_ADRERR) {
    const char* address = static_cast<const char*>(info.si_addr);
    return replace_blocks(
        [&](const char* block) { return block <= address && address < block + kBlockBytes; });
  }
  // A handler that came first has raised it again, which loses the address.
  return info.si_code == SI_TKILL && info.si_pid == ::getpid() &&
         replace_blocks([](char* block) { return !populate(block); });
}

void pass_on(const Action& action, int signal, siginfo_t* info, void* context) {
  const bool recurs = info->si_code > 0 && info->si_code != BUS_MCEERR_AO;
  if (action.sa_handler == SIG_IGN && !recurs) return;
  const bool is_handled = action.sa_handler != SIG_IGN && action.sa_handler != SIG_DFL;
  if (!is_handled || (action.sa_flags & SA_RESETHAND) != 0) (void)std::signal(signal, SIG_DFL);
  if (!is_handled) {
    (void)std::raise(signal);
  } else if ((action.sa_flags & SA_SIGINFO) != 0) {
    action.sa_sigaction(signal, info, context);
  } else {
    action.sa_handler(signal);
  }
}

template <std::size_t Layer>
void handle(int signal, siginfo_t* info, void* context) {
  const int saved_errno = errno;
  const bool is_ours = absorb(*info);
  errno = saved_errno;
  if (!is_ours) pass_on(displaced[Layer], signal, info, context);
}

constexpr auto kHandlers = []<std::size_t... Layer>(std::index_sequence<Layer...>) {
  return std::array{&handle<Layer>...};
}(std::make_index_sequence<kMostLayers>());

/// kMostLayers if it is not ours.
std::size_t layer_of(const Action& action) {
  return std::ranges::find(kHandlers, action.sa_sigaction) - kHandlers.begin();
}

Action present_action() {
  Action action = {};
  ::sigaction(SIGBUS, nullptr, &action);
  return action;
}

}  // namespace

void Protection::protect(void* block) {
  for (Slot* slot = slots; slot_ == nullptr && slot != nullptr; slot = slot->next) {
    if (std::atomic<bool>* none = nullptr; slot->is_lost.compare_exchange_strong(none, is_lost_)) {
      slot_ = slot;
    }
  }
  if (slot_ == nullptr) {
    slot_ = new Slot{is_lost_, nullptr, slots};
    while (!slots.compare_exchange_weak(slot_->next, slot_)) {
    }
  }
  slot_->block = static_cast<char*>(block);
}

void Protection::release() noexcept {
  if (slot_ == nullptr) return;
  slot_->block = nullptr;
  std::exchange(slot_, nullptr)->is_lost = nullptr;
}

bool populate(void* block) noexcept {
  // MADV_POPULATE_WRITE, which older headers lack and older kernels refuse.
  constexpr int kPopulateWrite = 23;
  return ::madvise(block, kBlockBytes, kPopulateWrite) == 0 || errno != EFAULT;
}

bool is_handler_first() noexcept {
  const Action present = present_action();
  return layer_of(present) < kMostLayers && (present.sa_flags & SA_SIGINFO) != 0;
}

void put_handler_first() noexcept {
  const Action present = present_action();
  std::size_t layer = layer_of(present);
  if (layer == kMostLayers) {
    for (layer = 0; layer < layers && displaced[layer].sa_handler != present.sa_handler;) ++layer;
    if (layer == kMostLayers) return;
    if (layer == layers) displaced[layers++] = present;
  }
  const Action& theirs = displaced[layer];
  const bool is_handled = theirs.sa_handler != SIG_IGN && theirs.sa_handler != SIG_DFL;
  Action ours = {};
  ours.sa_sigaction = kHandlers[layer];
  ours.sa_mask = theirs.sa_mask;
  ours.sa_flags =
      SA_SIGINFO | (is_handled ? theirs.sa_flags & (SA_ONSTACK | SA_NODEFER | SA_RESTART)
                               : SA_ONSTACK | SA_RESTART);
  // The host may have installed yet another meanwhile. That stays, until the next call.
  if (Action old = {};
      ::sigaction(SIGBUS, &ours, &old) == 0 && old.sa_handler != present.sa_handler) {
    ::sigaction(SIGBUS, &old, nullptr);
  }
}

}  // namespace stepwatch::recorder::bus_errors
