#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "table/distribution.h"
#include "table/table.h"

/// What the devices ran, and the host's calls that launched it, by name.
namespace stepwatch {

struct KernelRow {
  std::string name;
  std::string_view kind;
  Distribution device;
};

struct LaunchRow {
  std::string name;
  Distribution host;
};

/// Texts are empty where they are unknown.
struct LaunchShape {
  std::string name;
  std::string op_type;
  std::string task_type;
  std::optional<std::int64_t> blocks;
  std::string tensors;

  friend auto operator<=>(const LaunchShape&, const LaunchShape&) = default;
};

struct LaunchShapeRow {
  LaunchShape shape;
  Distribution host;
};

Table kernels_table(const std::vector<KernelRow>& kernels);
Table launches_table(const std::vector<LaunchRow>& launches);
Table launch_shapes_table(const std::vector<LaunchShapeRow>& launches);

}  // namespace stepwatch
