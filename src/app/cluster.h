#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "app/command.h"
#include "base/file.h"

namespace stepwatch::app {

/// The options of `stepwatch cluster`, as typed. Names and defaults are msprof-analyze's.
struct ClusterOptions {
  static constexpr std::int64_t kAllSteps = -1;

  Path profiling_path;
  std::string mode = "all";
  Path output_path;
  std::string export_type = "db";
  std::string rank_list = "all";
  std::int64_t step_id = kAllSteps;
  bool agent = false;
  bool exclude_op_name = false;
  /// Zero, or anything but a number, means the default.
  std::string top_num;
  std::string mstx_form = "classic";
  unsigned jobs = 0;
  std::vector<std::string> unknown_options;
};

std::vector<std::string> recipe_names();

ExitStatus run_cluster(const ClusterOptions& options);

}  // namespace stepwatch::app
