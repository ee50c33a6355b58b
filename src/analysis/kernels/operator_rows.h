#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "model/step_filter.h"
#include "table/distribution.h"
#include "table/table.h"

/// What the devices ran, by the framework's operator and its shapes.
namespace stepwatch {

/// Texts are empty where they are unknown. The tasks that no operator launched have no name.
struct OperatorKey {
  std::string name;
  std::string shapes;
  /// Of one call.
  std::optional<Flops> flops;

  friend auto operator<=>(const OperatorKey&, const OperatorKey&) = default;
};

struct OperatorTotals {
  /// The sum of each call's tasks.
  std::map<OperatorKey, Distribution> calls;
  /// Only on request.
  std::map<std::pair<OperatorKey, std::optional<StepId>>, Nanos> by_step;
};

OperatorTotals tally_operators(const Profile& profile, const StepFilter& filter, bool by_step);

struct OperatorRow {
  OperatorKey key;
  Distribution device;

  std::optional<double> flops_per_s() const;
};

/// The name that an operator has whichever library runs it, such as `aten::batch_norm` for
/// `aten::cudnn_batch_norm`.
std::string portable_name(std::string_view name);

/// `aten::mm [8,64] [64,2]`.
std::string display_operator(std::string_view name, std::string_view shapes);

/// `peak` is in FLOP/s.
Table operators_table(const std::vector<OperatorRow>& operators, std::optional<double> peak);

}  // namespace stepwatch
