// NCCL's profiler plugin. NCCL tells of a collective when it queues it. Its proxy thread then tells
// when each channel of the kernel began and ended, by the GPU's own timer.

#include <algorithm>
#include <array>
#include <atomic>
#include <charconv>
#include <string_view>

#include "runtime/recorder/api/first_copy.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/events/operations.h"
#include "runtime/recorder/inject/nccl.h"
#include "runtime/recorder/inject/nccl_abi.h"

namespace stepwatch::recorder::inject::nccl {
namespace {

using operations::OperationId;

struct Communicator {
  const stepwatch_group* group;
  int ranks;
};

/// A kernel that is queued or running. A handle is its operation's id and no pointer, since NCCL
/// does not say when it has used one for the last time.
struct Kernel {
  std::atomic<OperationId> id;
  std::atomic<std::uint64_t> start;
  std::atomic<std::uint64_t> end;
  std::atomic<int> running;
};
constinit std::array<Kernel, 4096> kernels = {};

/// Null if a later one has taken its place.
Kernel* kernel_of(void* handle) {
  const auto id = reinterpret_cast<std::uintptr_t>(handle);
  Kernel& kernel = kernels[id % kernels.size()];
  return id != 0 && kernel.id == id ? &kernel : nullptr;
}

/// Of a name such as `ncclBfloat16` or `ncclFloat8e4m3`; 0 if it has no number of bits.
std::int64_t element_bytes(std::string_view type) {
  type.remove_prefix(std::min(type.find_first_of("0123456789"), type.size()));
  int bits = 0;
  std::from_chars(type.begin(), type.end(), bits);
  return bits / 8;
}

OperationId issue(const Communicator& communicator, const char* function, std::int64_t sequence,
                  std::size_t count, const char* type) {
  // Of these, NCCL counts one member's share.
  const bool has_shares =
      name_from(function) == "AllGather" || name_from(function) == "ReduceScatter";
  std::int64_t bytes = 0;
  if (__builtin_mul_overflow(
          count, element_bytes(name_from(type)) * (has_shares ? communicator.ranks : 1), &bytes))
    bytes = 0;
  const OperationId id =
      operations::issue({sizeof(stepwatch_operation), function, communicator.group, sequence,
                         bytes > 0 ? bytes : -1, -1},
                        nullptr, recording::IssueRecord::kOfLibrary);
  if (id == 0) return 0;
  Kernel& kernel = kernels[id % kernels.size()];
  kernel.start = UINT64_MAX;
  kernel.end = 0;
  kernel.running = 0;
  return kernel.id = id;
}

int initialise(void** context, std::uint64_t hash, int* events, const char* name, int /*nodes*/,
               int ranks, int /*rank*/, void* /*logger*/) noexcept {
  std::array<char, 24> text = {"nccl-"};
  const char* end = std::to_chars(&text[5], text.end(), hash, 16).ptr;
  const stepwatch_group* group =
      operations::make_group({text.data(), end}, name_from(name), {}, std::max(ranks, 0));
  *context = new (std::nothrow) Communicator{group, ranks};
  *events = kCollectiveEvent | kMessageEvent | kChannelEvent;
  return 0;
}

int initialise4(void** context, int* events, const char* name, std::uint64_t hash, int nodes,
                int ranks, int rank, void* logger) noexcept {
  return initialise(context, hash, events, name, nodes, ranks, rank, logger);
}

template <class Kind>
int start(void* context, void** handle, Event<Kind>* event) noexcept {
  const auto* communicator = static_cast<const Communicator*>(context);
  OperationId id = 0;
  if (event->kind == kGroupEvent) {
    // Some versions tell of a group's collectives only if it has a handle. No operation has this.
    id = UINT64_MAX;
  } else if (event->kind == kChannelEvent) {
    if (Kernel* kernel = kernel_of(event->parent)) {
      kernel->start = std::min(kernel->start.load(), event->channel.start);
      ++kernel->running;
      id = kernel->id;
    }
  } else if (communicator != nullptr && event->kind == kCollectiveEvent) {
    const Collective& one = event->collective;
    id = issue(*communicator, one.function, static_cast<std::int64_t>(one.sequence), one.count,
               one.type);
  } else if (communicator != nullptr && event->kind == kMessageEvent) {
    id = issue(*communicator, event->message.function, -1, event->message.count,
               event->message.type);
  }
  *handle = reinterpret_cast<void*>(id);  // NOLINT(performance-no-int-to-ptr)
  return 0;
}

/// For a collective this means only that it is queued.
int stop(void* /*handle*/) noexcept { return 0; }

/// The count of channels that NCCL announces is not always that of those which it reports. So the
/// kernel ends whenever none is running, and a reader takes the last such end.
// NOLINTNEXTLINE(readability-non-const-parameter)
int change(void* handle, int state, std::uint64_t* time) noexcept {
  Kernel* kernel = state == kChannelStopped && time != nullptr ? kernel_of(handle) : nullptr;
  if (kernel == nullptr) return 0;
  kernel->end = std::max(kernel->end.load(), *time);
  if (--kernel->running == 0)
    operations::finish(kernel->id, nullptr, static_cast<std::int64_t>(kernel->end - kernel->start));
  return 0;
}

int finalise(void* context) noexcept {
  delete static_cast<Communicator*>(context);
  return 0;
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming): NCCL looks for these names.
extern "C" {
STEPWATCH_EXPORT constinit Plugin4 ncclProfiler_v4 = {"stepwatch", initialise4, start,
                                                      stop,        change,      finalise};
STEPWATCH_EXPORT constinit Plugin5 ncclProfiler_v5 = {"stepwatch", initialise, start,
                                                      stop,        change,     finalise};
}
// NOLINTEND(readability-identifier-naming)

void yield_to_first_copy() noexcept {
  if (const void* first = symbol_of_first_copy("ncclProfiler_v4"))
    ncclProfiler_v4 = *static_cast<const Plugin4*>(first);
  if (const void* first = symbol_of_first_copy("ncclProfiler_v5"))
    ncclProfiler_v5 = *static_cast<const Plugin5*>(first);
}

}  // namespace stepwatch::recorder::inject::nccl
