#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "import/operators/flops.h"
#include "model/profile.h"

namespace stepwatch {

/// What a call of a device's runtime does to the thread that makes it.
enum class Blocking : std::uint8_t { kNone, kWaits, kAllocates };

Blocking blocking_of(std::string_view runtime_call);

/// The framework's operators on the host, until it is known which launched what, and which of them
/// waited for the device.
///
/// A task belongs to the innermost operator around its launch. But a matrix product, a convolution
/// or attention keeps what its backend's operators launch, and so has one name on every device.
class OperatorSpans {
 public:
  /// `shapes` is for `parse_shapes`, and `values` a JSON list of texts. Either may be empty.
  void add(std::string_view name, ThreadIndex thread, Interval host, std::string_view shapes = {},
           std::string_view values = {});
  void add_blocking(const BlockingCall& call) { blocking_.push_back(call); }

  /// What the runtime says of a task. It counts where the framework gives no shapes.
  struct Kernel {
    std::size_t task = 0;
    NameId type{};
    std::optional<NameId> inputs;
    std::optional<NameId> outputs;
  };
  void add_kernel(const Kernel& kernel) { kernels_.push_back(kernel); }

  /// Gives the profile its `operator_calls` and `blocking_calls`, and each task its `call`.
  void link(Profile& profile, std::span<const Launch> launches) &&;

 private:
  class Linker;

  struct Span {
    Interval host;
    ThreadIndex thread = 0;
    // These three are in `texts_`.
    NameId name{};
    NameId shapes{};
    NameId values{};
  };

  StringPool texts_;
  NameId nothing_ = texts_.intern("");
  std::vector<Span> spans_;
  std::vector<BlockingCall> blocking_;
  std::vector<Kernel> kernels_;
};

}  // namespace stepwatch
