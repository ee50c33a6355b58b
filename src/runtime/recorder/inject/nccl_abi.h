#pragma once

#include <cstddef>
#include <cstdint>

/// What we use of the interface of NCCL's profiler plugins, in versions 4 (NCCL 2.27) and 5 (2.28).
/// Later releases of NCCL still take these. Every function returns 0 for success.
namespace stepwatch::recorder::inject::nccl {

constexpr int kGroupEvent = 1 << 0;
constexpr int kCollectiveEvent = 1 << 1;
constexpr int kMessageEvent = 1 << 2;
constexpr int kChannelEvent = 1 << 6;
constexpr int kChannelStopped = 22;

// Each is the start of a longer structure.

struct Collective {
  std::uint64_t sequence;
  const char* function;
  const void* source;
  void* target;
  std::size_t count;
  int root;
  const char* type;
};

struct Message {
  const char* function;
  void* buffer;
  const char* type;
  std::size_t count;
};

struct Channel {
  std::uint8_t number;
  /// In nanoseconds of the GPU's global timer.
  std::uint64_t start;
};

template <class Kind>
struct Event {
  Kind kind;
  void* parent;
  int rank;
  union {
    Collective collective;
    Message message;
    Channel channel;
  };
};
static_assert(offsetof(Event<std::uint8_t>, collective) == 24 && sizeof(Collective) == 56);

template <class Initialise, class Kind>
struct Plugin {
  const char* name;
  Initialise* initialise;
  int (*start)(void* context, void** handle, Event<Kind>* event);
  int (*stop)(void* handle);
  int (*change)(void* handle, int state, std::uint64_t* time);
  int (*finalise)(void* context);
};

using Plugin4 = Plugin<int(void** context, int* events, const char* name, std::uint64_t hash,
                           int nodes, int ranks, int rank, void* logger),
                       std::uint8_t>;
using Plugin5 = Plugin<int(void** context, std::uint64_t hash, int* events, const char* name,
                           int nodes, int ranks, int rank, void* logger),
                       std::uint64_t>;

}  // namespace stepwatch::recorder::inject::nccl
