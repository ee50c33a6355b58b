#include "model/collective_names.h"

#include <array>
#include <string>

#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch {

bool is_collective_range(std::string_view name) {
  constexpr std::size_t kPrefixLength = 5;
  return starts_with_any(name, {"nccl:", "rccl:", "gloo:", "hccl:", "xccl:", "mccl:", "cncl:"}) &&
         !name.substr(kPrefixLength).starts_with(':');
}

bool is_collective_operator(std::string_view name) {
  return starts_with_any(name, {"c10d::", "_C_custom_ar::", "sgl_kernel::", "symm_mem::"}) &&
         contains_any(name, {"allreduce", "all_reduce", "allgather", "all_gather", "reduce_scatter",
                             "alltoall", "all_to_all"});
}

Operation operation_named(std::string_view name) {
  using enum Operation;
  if (contains(name, "Kernel_SendRecv")) return kOther;
  std::string letters = ascii_lowercase(name.substr(0, name.rfind('(')));
  std::erase(letters, '_');
  if (contains_any(letters, {"allreduce", "crossdevicereduce"})) return kAllReduce;
  if (contains(letters, "allgather")) return kAllGather;
  if (contains(letters, "reducescatter")) return kReduceScatter;
  if (contains(letters, "alltoall")) return kAllToAll;
  if (contains(letters, "barrier")) return kBarrier;
  const bool receives = contains_any(letters, {"recv", "receive"});
  if (contains(letters, "send")) return receives ? kExchange : kSend;
  if (receives) return kReceive;
  if (contains(letters, "broadcast")) return kBroadcast;
  // Kernels of other kinds have these words in their names too.
  const auto is_called = [&](const std::string& word) {
    return letters == word || letters == "hcom" + word || letters.ends_with(":" + word) ||
           contains(letters, "kernel" + word + "sum");
  };
  if (is_called("reduce")) return kReduce;
  if (is_called("gather")) return kGather;
  return is_called("scatter") ? kScatter : kOther;
}

std::string_view name_of(Operation operation) {
  constexpr std::array kNames = {"all_reduce", "all_gather", "reduce_scatter", "all_to_all",
                                 "barrier",    "other",      "broadcast",      "reduce",
                                 "gather",     "scatter",    "send",           "recv",
                                 "send_recv"};
  return kNames.at(static_cast<std::size_t>(operation));
}

bool sounds_like_waiting(std::string_view name) {
  std::string letters = ascii_lowercase(name);
  std::erase_if(letters, [](char c) { return c == '_' || c == '-' || c == ' '; });
  return contains_any(letters, {"allreduce", "allgather", "reducescatter", "alltoall", "barrier",
                                "communicat", "collective", "gradsync", "syncgrad"}) ||
         is_any_of(letters, {"comm", "comms", "sync", "synchronize", "wait", "broadcast"});
}

HcomName split_hcom(std::string_view name) {
  if (!is_hcom(name)) return {name};
  HcomName parts{name};
  // From the end: the run of a graph, the number within that, and the group.
  std::array<std::int64_t, 3> numbers{};
  for (std::int64_t& number : numbers) {
    const std::size_t mark = parts.operation.rfind('_');
    parts = {parts.operation.substr(0, mark), parts.operation.substr(mark + 1)};
    number = parse_digits(parts.group).value_or(-1);
    if (number < 0) return {name};
  }
  if (numbers[0] <= INT32_MAX && numbers[1] <= INT32_MAX)
    parts.sequence = numbers[0] << 31 | numbers[1];
  if (parts.operation.ends_with('_')) parts.operation.remove_suffix(1);
  return parts;
}

}  // namespace stepwatch
