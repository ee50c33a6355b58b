#include "runtime/recorder/levels/subscribers.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <map>
#include <optional>
#include <thread>

#include "runtime/recorder/host/host.h"
#include "runtime/recorder/levels/activity.h"

namespace stepwatch::recorder::subscribers {
namespace {

struct Subscriber {
  stepwatch_level_callback callback;
  void* user;
  int level_heard = -1;
};

/// Guarded by the control mutex, and never destroyed.
struct Registry {
  std::map<std::uint64_t, Subscriber> subscribers;
  std::uint64_t last_id = 0;
  /// The thread that is calling back, and whom.
  std::thread::id caller;
  std::uint64_t called = 0;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

/// Empty if all have heard, or another thread is calling.
std::optional<Subscriber> take_next(bool is_first) {
  std::optional<Subscriber> next;
  under_control([&] {
    Registry& all = registry();
    if (is_first && all.called != 0) return;
    all.called = 0;
    const int level = static_cast<int>(activity::level());
    for (auto& [id, subscriber] : all.subscribers) {
      if (subscriber.level_heard == level) continue;
      subscriber.level_heard = level;
      all.caller = std::this_thread::get_id();
      all.called = id;
      next = subscriber;
      return;
    }
  });
  return next;
}

bool is_called_by_another_thread(std::uint64_t id) {
  bool is_called = false;
  under_control([&] {
    is_called =
        id != 0 && registry().called == id && registry().caller != std::this_thread::get_id();
  });
  return is_called;
}

}  // namespace

std::uint64_t add(stepwatch_level_callback callback, void* user) noexcept {
  std::uint64_t id = 0;
  under_control([&] {
    if (callback == nullptr) return;
    registry().subscribers.emplace(registry().last_id + 1, Subscriber{callback, user});
    id = ++registry().last_id;
  });
  notify();
  return id;
}

void remove(std::uint64_t id) noexcept {
  under_control([&] { registry().subscribers.erase(id); });
  while (is_called_by_another_thread(id))
    std::this_thread::sleep_for(std::chrono::microseconds(200));
}

void notify() noexcept {
  for (auto next = take_next(true); next; next = take_next(false)) {
    next->callback(next->level_heard, next->user);
  }
}

void reset_after_fork() noexcept { registry().called = 0; }

}  // namespace stepwatch::recorder::subscribers
