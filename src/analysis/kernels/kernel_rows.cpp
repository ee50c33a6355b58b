#include "analysis/kernels/kernel_rows.h"

#include "table/make_table.h"

namespace stepwatch {
namespace {

template <class Row>
constexpr auto calls_columns() {
  return columns_of(std::identity(),
                    column(
                        "count", [](const Row& row) { return row.host.count(); }, Unit::kCount,
                        "How often it was called."),
                    column("host_ns", &Row::host, "How long a call took."));
}

}  // namespace

Table kernels_table(const std::vector<KernelRow>& kernels) {
  const auto count = [](const KernelRow& kernel) { return kernel.device.count(); };
  return make_table(
      "kernels", "The device tasks of one name, on all ranks. The costliest comes first.", kernels,
      column("name", &KernelRow::name, "The task's name."),
      column("kind", &KernelRow::kind, "`compute`, `communication` or `copy`."),
      column("count", count, Unit::kCount, "How often it ran."),
      column("device_ns", &KernelRow::device, "How long it ran. Tasks that overlap count twice."));
}

Table launches_table(const std::vector<LaunchRow>& launches) {
  return make_table("launches", "The host calls of one name that launched tasks, on all ranks.",
                    launches, column("name", &LaunchRow::name, "The call's name."),
                    calls_columns<LaunchRow>());
}

Table launch_shapes_table(const std::vector<LaunchShapeRow>& launches) {
  return make_table(
      "launch_shapes", "The launches of one name and shape, from a recording at level `l1`.",
      launches,
      columns_of(&LaunchShapeRow::shape, column("name", &LaunchShape::name, "The call's name."),
                 column("op_type", unless_empty(&LaunchShape::op_type), "The operator's type."),
                 column("task_type", unless_empty(&LaunchShape::task_type),
                        "The kind of core or engine that it runs on."),
                 column("blocks", &LaunchShape::blocks, Unit::kCount, "Its number of blocks."),
                 column("tensors", unless_empty(&LaunchShape::tensors),
                        "The types, shapes and formats of its inputs and outputs.")),
      calls_columns<LaunchShapeRow>());
}

}  // namespace stepwatch
