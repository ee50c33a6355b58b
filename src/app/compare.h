#pragma once

#include <memory>
#include <optional>
#include <string>

#include "app/command.h"
#include "app/options.h"
#include "app/result.h"

namespace stepwatch::app {

struct CompareOptions {
  Path before;
  Path after;
  /// A percentage such as `5%`.
  std::optional<std::string> fail_above;
  /// As Filters::run, which is that of the later run.
  std::string run_before;
  Filters filters;
  Presentation presentation;
};

std::unique_ptr<Result> make_comparison(const CompareOptions& options, Warnings& warnings);

ExitStatus run_compare(const CompareOptions& options);

}  // namespace stepwatch::app
