#pragma once

#include <span>
#include <string_view>

#include "runtime/recorder/events/clock.h"
#include "stepwatch/stepwatch.h"

namespace stepwatch::recorder {

/// A launch as it is reported, with nothing left that can be null.
struct LaunchReport {
  std::string_view name;
  Ticks start = 0;
  Ticks end = 0;
  /// Null if there are none.
  const stepwatch_launch_details* details = nullptr;

  std::span<const stepwatch_tensor> tensors() const noexcept {
    if (details == nullptr || details->tensors == nullptr) return {};
    return {details->tensors, details->tensor_count};
  }
};

inline std::span<const std::int64_t> shape_of(const stepwatch_tensor& tensor) noexcept {
  return {tensor.shape, tensor.shape != nullptr ? tensor.dimensions : 0};
}

/// Returns whether it was recorded.
bool record_launch(const LaunchReport& launch) noexcept;

}  // namespace stepwatch::recorder
