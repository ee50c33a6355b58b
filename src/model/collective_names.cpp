#include "model/collective_names.h"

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

bool is_point_to_point(std::string_view operation) {
  if (contains(operation, "Kernel_SendRecv")) return false;
  return contains_any(ascii_lowercase(operation), {"send", "recv", "receive"});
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
  for (int field = 0; field < 3; ++field) {
    const std::size_t mark = parts.operation.rfind('_');
    parts = {parts.operation.substr(0, mark), parts.operation.substr(mark + 1)};
    if (!parse_digits(parts.group)) return {name};
  }
  if (parts.operation.ends_with('_')) parts.operation.remove_suffix(1);
  return parts;
}

}  // namespace stepwatch
