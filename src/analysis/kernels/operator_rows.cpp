#include "analysis/kernels/operator_rows.h"

#include <tuple>

#include "base/text.h"
#include "table/make_table.h"

namespace stepwatch {

OperatorTotals tally_operators(const Profile& profile, const StepFilter& filter, bool by_step) {
  struct Times {
    DistributionBuilder calls;
    std::map<std::optional<StepId>, Nanos> by_step;
  };
  std::map<std::tuple<std::optional<NameId>, std::optional<NameId>, std::optional<Flops>>, Times>
      all;
  const auto add = [&](Times& times, std::optional<StepId> step, Nanos time) {
    times.calls.add(time);
    if (by_step) times.by_step[step] = saturating_add(times.by_step[step], time);
  };
  std::vector<std::pair<std::optional<Nanos>, std::optional<StepId>>> calls(
      profile.operator_calls.size());
  for (const DeviceTask& task : profile.tasks) {
    const auto step = step_of(task, profile, filter.steps());
    if (!filter.selection().contains(step)) continue;
    if (task.call == kNoCall) {
      add(all[{}], step, task.device.length());
      continue;
    }
    add_known(calls[task.call].first, task.device.length());
    calls[task.call].second = step;
  }
  for (std::size_t i = 0; i < calls.size(); ++i) {
    const auto& [name, shapes, flops] = profile.operator_calls[i];
    if (const auto [time, step] = calls[i]; time) add(all[{name, shapes, flops}], step, *time);
  }
  OperatorTotals totals;
  const auto text = [&](std::optional<NameId> id) {
    return std::string(id ? profile.names[*id] : "");
  };
  for (auto& [ids, times] : all) {
    const OperatorKey key{text(std::get<0>(ids)), text(std::get<1>(ids)), std::get<2>(ids)};
    totals.calls[key].merge(std::move(times.calls).finish());
    for (const auto& [step, time] : times.by_step) totals.by_step[{key, step}] = time;
  }
  return totals;
}

std::optional<double> OperatorRow::flops_per_s() const {
  if (!key.flops || device.sum() <= 0) return std::nullopt;
  return 1e9 * static_cast<double>(key.flops->count) / device.mean();
}

std::string portable_name(std::string_view name) {
  if (contains_any(name, {"_scaled_dot_product_", "::_flash_attn_", "::npu_fusion_attention"}))
    return contains_any(name, {"_backward", "_grad"}) ? "attention_backward" : "attention";
  constexpr std::string_view kAten = "aten::";
  for (const std::string_view library : {"cudnn_", "miopen_", "native_"}) {
    if (name.starts_with(kAten) && name.substr(kAten.size()).starts_with(library))
      return std::string(kAten).append(name.substr(kAten.size() + library.size()));
  }
  return std::string(name);
}

std::string display_operator(std::string_view name, std::string_view shapes) {
  std::string text(name.empty() ? "(no operator)" : name);
  if (shapes.size() < 2) return text;
  for (const char c : shapes.substr(1, shapes.size() - 2)) {
    if (c == '[') text += ' ';
    if (c != ' ' && (c != ',' || text.back() != ']')) text += c;
  }
  return text;
}

Table operators_table(const std::vector<OperatorRow>& operators, std::optional<double> peak) {
  const auto count = [](const OperatorRow& row) { return row.device.count(); };
  const auto share = [peak](const OperatorRow& row) {
    const auto rate = row.flops_per_s();
    return rate && peak ? std::optional(*rate / *peak) : std::nullopt;
  };
  return make_table(
      "operators",
      "The calls of [an operator](steps.md#operators) with one set of shapes, on all ranks. The "
      "costliest comes first.",
      operators,
      columns_of(&OperatorRow::key,
                 column("name", unless_empty(&OperatorKey::name),
                        "The operator's name; null for the tasks that none launched."),
                 column("shapes", unless_empty(&OperatorKey::shapes),
                        "Those of its input tensors, such as `[[8, 64], [64, 2]]`.")),
      column("count", count, Unit::kCount, "How often it was called."),
      column("device_ns", &OperatorRow::device, "The sum of the tasks of a call."),
      column("flops_per_s", &OperatorRow::flops_per_s,
             "What a matrix product, a convolution or attention achieves in that time."),
      column("share_of_peak", share, Unit::kFraction, "That rate over `--peak-flops`."),
      columns_of(&OperatorRow::key,
                 columns_of(&OperatorKey::flops,
                            column("flops", &Flops::count, "The arithmetic of one call."),
                            column("is_upper_bound", &Flops::is_upper_bound,
                                   "Whether the file leaves out what could make it less."))));
}

}  // namespace stepwatch
