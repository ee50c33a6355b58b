#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "model/collective_names.h"

/// The labels of a recording that describe communication.
namespace stepwatch::recording {

struct GroupLabel {
  std::string_view name;
  std::string_view description;
  std::optional<std::int64_t> size;
  /// Empty if unknown.
  std::vector<Rank> members;
};

/// It lists no members rather than more than `most`.
GroupLabel parse_group(std::string_view label, std::size_t most);

struct HcclCall {
  std::string function;
  Operation operation = Operation::kOther;
  std::string group;
  std::optional<std::int64_t> bytes;
};

/// From the name of torch_npu's MSTX range, which is JSON with a backslash before each quote.
std::optional<HcclCall> parse_hccl_call(std::string_view name);

}  // namespace stepwatch::recording
