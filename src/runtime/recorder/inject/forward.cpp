#include "runtime/recorder/inject/forward.h"

#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <mutex>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/recorder/inject/duplicate_names.h"
#include "runtime/recorder/inject/tool.h"

namespace stepwatch::recorder::forward {
namespace {

using inject::Tool;

/// One through NVTX, and one through MSTX.
constexpr std::size_t kMostTools = 2;
constexpr std::size_t kNvtx = 0;
constexpr std::size_t kMstx = 1;
template <class T>
using PerTool = std::array<T, kMostTools>;

std::string named_tool(const char* variable) {
  const std::string_view path = environment::get(variable);
  return std::string(environment::is_recorder(path) ? "" : path);
}

/// Ascend's own MSTX tool has been seen, and the next annotation is to attach to it.
constinit std::atomic<bool> is_ascend_waiting = false;
/// There is no need to look for that any more.
constinit std::atomic<bool> has_mstx_tool = false;

/// A range as each tool knows it.
struct Forwarded {
  DomainId domain = domains::kDefault;
  PerTool<std::uint64_t> ids = {};
};

class Forwarder {
 public:
  Forwarder() {
    attach(kNvtx, named_tool(environment::kNvtxTool));
    attach(kMstx, named_tool(environment::kMstxTool));
    under_control(
        [&] { activity::set(activity::kTools, tool(kNvtx) || tool(kMstx) || is_ascend_waiting); });
  }

  /// Other threads wait for it, so that none of their calls is lost.
  void attach_to_ascend() {
    std::call_once(ascend_, [&] { attach(kMstx, inject::find_default_mstx_tool()); });
    is_ascend_waiting = false;
  }

  Tool* tool(std::size_t index) const { return tools_[index]; }

  /// Calls `call(tool, its handle for the domain, its index)` for each.
  template <class Call>
  void for_each_tool(DomainId domain, Call call) {
    for (std::size_t i = 0; i < kMostTools; ++i) {
      if (tool(i) != nullptr) call(*tool(i), handle_of(domain, i), i);
    }
  }

  /// The same, but not for a tool that hears of this name from its own client.
  template <class Call>
  void for_each_tool(DomainId domain, std::string_view name, Call call) {
    for_each_tool(domain, [&](Tool& one, void* handle, std::size_t i) {
      if (i != kMstx || !inject::duplicate_names::contains(name)) call(one, handle, i);
    });
  }

  /// A null is asked for again: libprofapi.so has no handles until a profiler has started.
  void* handle_of(DomainId domain, std::size_t index) {
    if (domain == domains::kDefault) return nullptr;
    std::atomic<void*>& handle = handles_[domain][index];
    if (handle == nullptr) {
      void* none = nullptr;
      handle.compare_exchange_strong(
          none, tool(index)->create_domain(std::string(domains::name_of(domain)).c_str()));
    }
    return handle;
  }

  void remember(RangeId id, const Forwarded& range) {
    const std::scoped_lock lock(mutex_);
    ranges_[id] = range;
    open_ = ranges_.size();
  }

  std::optional<Forwarded> take(RangeId id) {
    if (open_ == 0) return std::nullopt;
    const std::scoped_lock lock(mutex_);
    const auto entry = ranges_.extract(id);
    open_ = ranges_.size();
    return entry ? std::optional(entry.mapped()) : std::nullopt;
  }

  RangeId next_id() { return ++last_id_; }
  RangeId exchange_step(RangeId id) { return step_.exchange(id); }

  std::mutex& mutex() { return mutex_; }

 private:
  void attach(std::size_t index, const std::string& path) {
    if (path.empty()) return;
    void* library = ::dlopen(path.c_str(), RTLD_LAZY);
    if (library != nullptr && ::dlsym(library, "stepwatch_start") != nullptr) return;
    const auto attach_tool = index == kNvtx ? inject::attach_nvtx_tool : inject::attach_mstx_tool;
    if (library != nullptr) tools_[index] = attach_tool(library).release();
    if (tool(index) == nullptr) warn("annotations cannot be passed on to " + path);
  }

  /// Never destroyed.
  PerTool<std::atomic<Tool*>> tools_ = {};
  std::once_flag ascend_;
  std::array<PerTool<std::atomic<void*>>, recording::kOperands> handles_ = {};
  std::atomic<RangeId> last_id_ = kOnlyForwarded;
  std::atomic<RangeId> step_ = 0;
  std::mutex mutex_;
  std::unordered_map<RangeId, Forwarded> ranges_;
  /// Its size. On Ascend there is always a tool, but it takes no range unless it is profiling.
  std::atomic<std::size_t> open_ = 0;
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
    if (is_ascend_waiting) forwarder().attach_to_ascend();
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
  to.for_each_tool(domain, name, [&](Tool& tool, void* handle, std::size_t i) {
    range.ids[i] = (tool.*Begin)(handle, text.c_str(), stream);
  });
  return range;
}

}  // namespace

void initialise() noexcept {
  under_control([] {
    has_mstx_tool = !named_tool(environment::kMstxTool).empty();
    activity::set(activity::kTools, has_mstx_tool || !named_tool(environment::kNvtxTool).empty());
  });
}

void look_for_ascend() noexcept {
  try {
    if (has_mstx_tool || inject::find_default_mstx_tool().empty()) return;
    under_control([] {
      is_ascend_waiting = has_mstx_tool = true;
      activity::set(activity::kTools, true);
    });
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void mark(DomainId domain, std::string_view name, const stepwatch_stream* stream) noexcept {
  if (!domains::exists(domain)) return;
  guarded([&](Forwarder& to) {
    const std::string text(name);
    to.for_each_tool(domain, name, [&](Tool& tool, void* handle, std::size_t) {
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
    const Forwarded range = begin<&Tool::start>(to, domain, name, stream);
    // For NVTX, 0 is an id like any other.
    if (to.tool(kNvtx) == nullptr && range.ids[kMstx] == 0) return;
    if (id == 0) id = to.next_id();
    to.remember(id, range);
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

namespace from_mstx {
namespace {

constexpr RangeId key_of(std::uint32_t token) { return RangeId{1} << 63 | token; }

template <class Call>
void with_tool(DomainId domain, Call call) noexcept {
  if (!activity::has(activity::kTools) || !domains::exists(domain)) return;
  guarded([&](Forwarder& to) {
    if (Tool* tool = to.tool(kMstx)) call(to, *tool, to.handle_of(domain, kMstx));
  });
}

}  // namespace

void mark(DomainId domain, const char* name, const stepwatch_stream* stream) noexcept {
  with_tool(domain, [&](Forwarder&, Tool& tool, void* handle) { tool.mark(handle, name, stream); });
}

bool start_range(std::uint32_t token, DomainId domain, const char* name,
                 const stepwatch_stream* stream) noexcept {
  Forwarded range{domain};
  with_tool(domain, [&](Forwarder& to, Tool& tool, void* handle) {
    range.ids[kMstx] = tool.start(handle, name, stream);
    if (range.ids[kMstx] != 0) to.remember(key_of(token), range);
  });
  return range.ids[kMstx] != 0;
}

void end_range(std::uint32_t token) noexcept {
  with_tool(domains::kDefault, [&](Forwarder& to, Tool& tool, void*) {
    if (const std::optional<Forwarded> range = to.take(key_of(token)))
      tool.end(to.handle_of(range->domain, kMstx), range->ids[kMstx]);
  });
}

}  // namespace from_mstx
}  // namespace stepwatch::recorder::forward
