#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "format/recording.h"
#include "stepwatch/stepwatch.h"

/// Each chunk defines a group anew, as it does a name, so this is all that a group needs.
struct stepwatch_group {  // NOLINT(readability-identifier-naming)
  std::string label;

  friend auto operator<=>(const stepwatch_group&, const stepwatch_group&) = default;
};

/// Collectives, sends and receives, for the C interface and NCCL's plugin. A stream may be null.
namespace stepwatch::recorder::operations {

using recording::OperationId;

/// `ranks` is empty if they are unknown. Null if there are too many groups.
const stepwatch_group* make_group(std::string_view name, std::string_view description,
                                  std::span<const std::int64_t> ranks, std::size_t size) noexcept;

/// `flags` are those of IssueRecord. Returns 0 when off.
OperationId issue(const stepwatch_operation& operation, const stepwatch_stream* stream,
                  std::uint32_t flags = 0) noexcept;
void finish(OperationId id, const stepwatch_stream* stream,
            std::int64_t length = recording::kNone) noexcept;
void await(recording::RangeId wait, std::span<const OperationId> ids, bool is_on_stream) noexcept;

}  // namespace stepwatch::recorder::operations
