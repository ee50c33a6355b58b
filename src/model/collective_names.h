#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// How NCCL, RCCL, HCCL and gloo name what they do.
namespace stepwatch {

/// What a recording calls the range of a collective, whatever its operation.
constexpr std::string_view kCommunicationRange = "communication";

/// Where a recording has the ranges of a model's modules, which only a sample of its steps has.
constexpr std::string_view kModuleDomain = "module";

/// `nccl:all_reduce`, `gloo:broadcast` and their like.
bool is_collective_range(std::string_view name);

/// PyTorch's operator for a collective, or that of a server's own all-reduce.
bool is_collective_operator(std::string_view name);

/// Whether the range lasts as long as its collective. The others only queue a kernel.
inline bool is_blocking_range(std::string_view name) { return name.starts_with("gloo:"); }

/// What a collective, send or receive does, whatever its library calls it.
enum class Operation : std::uint8_t {
  kAllReduce,
  kAllGather,
  kReduceScatter,
  kAllToAll,
  kBarrier,
  kOther,
  // A member of these can leave before another has arrived.
  kBroadcast,
  kReduce,
  kGather,
  kScatter,
  kSend,
  kReceive,
  /// A batch of sends and receives that does not tell them apart.
  kExchange,
};

/// Of a name such as `nccl:send 0->1`, `hcom_allReduce__7_0_1` or a kernel's. NCCL's SendRecv
/// kernel alone tells nothing, since it also runs all-to-all.
Operation operation_named(std::string_view name);
/// As torch.distributed calls it.
std::string_view name_of(Operation operation);

constexpr bool has_one_partner(Operation operation) { return operation >= Operation::kSend; }
inline bool is_point_to_point(std::string_view name) {
  return has_one_partner(operation_named(name));
}
/// Whether every member needs all the others, so that they end together.
constexpr bool is_symmetric(Operation operation) { return operation <= Operation::kOther; }

/// Whether a user's range is named like a place where a rank waits for others.
bool sounds_like_waiting(std::string_view name);

/// Whether this is the name of a collective on an Ascend device.
inline bool is_hcom(std::string_view name) { return name.starts_with("hcom_"); }

/// The parts of `hcom_allReduce__868_0_1`, which numbers each collective.
struct HcomName {
  /// `hcom_allReduce`; of any other name, all of it.
  std::string_view operation;
  /// `868`, the last digits of a hash of the group's name.
  std::string_view group;
  /// Counts the group's collectives, or with sends and receives those of a pair.
  std::optional<std::int64_t> sequence;
};
HcomName split_hcom(std::string_view name);

}  // namespace stepwatch
