#pragma once

#include <string_view>

/// How NCCL, RCCL, HCCL and gloo name what they do.
namespace stepwatch {

/// What a recording calls the range of a collective, whatever its operation.
constexpr std::string_view kCommunicationRange = "communication";

/// `nccl:all_reduce`, `gloo:broadcast` and their like.
bool is_collective_range(std::string_view name);

/// PyTorch's operator for a collective, or that of a server's own all-reduce.
bool is_collective_operator(std::string_view name);

/// Whether the range lasts as long as its collective. The others only queue a kernel.
inline bool is_blocking_range(std::string_view name) { return name.starts_with("gloo:"); }

/// Whether an operation, such as `nccl:send 0->1` or `hcom_receive__7_0_1`, has one partner and
/// not a whole group. NCCL's SendRecv kernel alone does not tell: it also runs all-to-all.
bool is_point_to_point(std::string_view operation);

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
};
HcomName split_hcom(std::string_view name);

}  // namespace stepwatch
