#include "record/inject/forward.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "record/inject/tool.h"
#include "record/library.h"

namespace stepwatch::record::forward {
namespace {

using inject::Tool;

/// One through NVTX, and one through MSTX.
constexpr std::size_t kMostTools = 2;
template <class T>
using PerTool = std::array<T, kMostTools>;

std::string named_tool(const char* variable) {
  const std::string_view path = environment::get(variable);
  return std::string(environment::is_recorder(path) ? "" : path);
}

PerTool<std::string> paths_of_tools() {
  PerTool<std::string> paths = {named_tool(environment::kNvtxTool),
                                named_tool(environment::kMstxTool)};
  if (paths[1].empty()) paths[1] = find_loaded_library("libmspti.so");
  return paths;
}

/// A range as each tool knows it.
struct Forwarded {
  DomainId domain = domains::kDefault;
  PerTool<std::uint64_t> ids = {};
};

class Forwarder {
 public:
  Forwarder() {
    constexpr PerTool<std::unique_ptr<Tool> (*)(void*)> kAttach = {inject::attach_nvtx_tool,
                                                                   inject::attach_mstx_tool};
    const PerTool<std::string> paths = paths_of_tools();
    for (std::size_t i = 0; i < kMostTools; ++i) {
      if (paths[i].empty()) continue;
      void* library = ::dlopen(paths[i].c_str(), RTLD_LAZY);
      if (library != nullptr && ::dlsym(library, "stepwatch_start") != nullptr) continue;
      if (library != nullptr) tools_[i] = kAttach[i](library);
      if (tools_[i] == nullptr) warn("annotations cannot be passed on to " + paths[i]);
    }
    if (!has_tools()) under_control([] { activity::set(activity::kTools, false); });
  }

  bool has_tools() const { return tools_[0] != nullptr || tools_[1] != nullptr; }

  /// Calls `call(tool, its handle for the domain, its index)` for each.
  template <class Call>
  void for_each_tool(DomainId domain, Call call) {
    for (std::size_t i = 0; i < kMostTools; ++i) {
      if (tools_[i] != nullptr) call(*tools_[i], handle_of(domain, i), i);
    }
  }

  void remember(RangeId id, const Forwarded& range) {
    const std::scoped_lock lock(mutex_);
    ranges_[id] = range;
  }

  std::optional<Forwarded> take(RangeId id) {
    const std::scoped_lock lock(mutex_);
    const auto entry = ranges_.extract(id);
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  RangeId next_id() { return ++last_id_; }
  RangeId exchange_step(RangeId id) { return step_.exchange(id); }

  std::mutex& mutex() { return mutex_; }

 private:
  void* handle_of(DomainId domain, std::size_t tool) {
    if (domain == domains::kDefault) return nullptr;
    Handle& handle = handles_[domain][tool];
    std::call_once(handle.is_made, [&] {
      handle.value = tools_[tool]->create_domain(std::string(domains::name_of(domain)).c_str());
    });
    return handle.value;
  }

  struct Handle {
    std::once_flag is_made;
    void* value = nullptr;
  };

  PerTool<std::unique_ptr<Tool>> tools_;
  std::array<PerTool<Handle>, recording::kOperands> handles_;
  std::atomic<RangeId> last_id_ = kOnlyForwarded;
  std::atomic<RangeId> step_ = 0;
  std::mutex mutex_;
  std::unordered_map<RangeId, Forwarded> ranges_;
};

Forwarder& forwarder() {
  static Forwarder* const instance = [] {
    auto* made = new Forwarder;
    const auto unlock = [] { forwarder().mutex().unlock(); };
    ::pthread_atfork([] { forwarder().mutex().lock(); }, unlock, unlock);
    return made;
  }();
  return *instance;
}

/// Neither a failure nor a tool that calls back into us reaches the host.
template <class Work>
void guarded(Work work) noexcept {
  thread_local bool is_forwarding = false;
  if (std::exchange(is_forwarding, true)) return;
  try {
    work(forwarder());
  } catch (const std::exception& error) {
    warn(error.what());
  }
  is_forwarding = false;
}

/// The pushes of this thread. Unlike a thread_local vector, it can be used while the thread ends.
std::vector<Forwarded>& pushes() {
  static const pthread_key_t key = [] {
    pthread_key_t made = 0;
    ::pthread_key_create(&made,
                         [](void* list) { delete static_cast<std::vector<Forwarded>*>(list); });
    return made;
  }();
  if (::pthread_getspecific(key) == nullptr) ::pthread_setspecific(key, new std::vector<Forwarded>);
  return *static_cast<std::vector<Forwarded>*>(::pthread_getspecific(key));
}

template <auto Begin>
Forwarded begin(Forwarder& to, DomainId domain, std::string_view name,
                const stepwatch_stream* stream) {
  Forwarded range{domain};
  const std::string text(name);
  to.for_each_tool(domain, [&](Tool& tool, void* handle, std::size_t i) {
    range.ids[i] = (tool.*Begin)(handle, text.c_str(), stream);
  });
  return range;
}

}  // namespace

void initialise() noexcept {
  under_control(
      [] { activity::set(activity::kTools, paths_of_tools() != PerTool<std::string>{}); });
}

void mark(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept {
  if (!domains::exists(domain)) return;
  guarded([&](Forwarder& to) {
    const std::string text(name);
    to.for_each_tool(domain, [&](Tool& tool, void* handle, std::size_t) {
      tool.mark(handle, text.c_str(), stream);
    });
  });
}

void push(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept {
  if (!domains::exists(domain)) return;
  guarded([&](Forwarder& to) { pushes().push_back(begin<&Tool::push>(to, domain, name, stream)); });
}

void pop(DomainId domain) noexcept {
  if (!domains::exists(domain)) return;
  guarded([&](Forwarder& to) {
    std::vector<Forwarded>& open = pushes();
    const auto latest = std::ranges::find(open.rbegin(), open.rend(), domain, &Forwarded::domain);
    if (latest == open.rend()) return;
    to.for_each_tool(
        domain, [&](Tool& tool, void* handle, std::size_t i) { tool.pop(handle, latest->ids[i]); });
    open.erase(std::next(latest).base());
  });
}

RangeId start_range(RangeId id, DomainId domain, std::string_view name,
                    const stepwatch_stream* stream) noexcept {
  if (!domains::exists(domain)) return id;
  guarded([&](Forwarder& to) {
    if (!to.has_tools()) return;
    if (id == 0) id = to.next_id();
    to.remember(id, begin<&Tool::start>(to, domain, name, stream));
  });
  return id;
}

void end_range(RangeId id) noexcept {
  guarded([&](Forwarder& to) {
    const std::optional<Forwarded> range = to.take(id);
    if (!range) return;
    to.for_each_tool(range->domain, [&](Tool& tool, void* handle, std::size_t i) {
      tool.end(handle, range->ids[i]);
    });
  });
}

void step(bool begins_another) noexcept {
  RangeId previous = 0;
  guarded([&](Forwarder& to) { previous = to.exchange_step(0); });
  end_range(previous);
  if (!begins_another) return;
  const RangeId next = start_range(0, domains::kDefault, "step", nullptr);
  guarded([&](Forwarder& to) { to.exchange_step(next); });
}

void note_memory(DomainId domain, const MemoryChange& change) noexcept {
  if (!domains::exists(domain)) return;
  guarded([&](Forwarder& to) {
    to.for_each_tool(
        domain, [&](Tool& tool, void* handle, std::size_t) { tool.note_memory(handle, change); });
  });
}

}  // namespace stepwatch::record::forward
