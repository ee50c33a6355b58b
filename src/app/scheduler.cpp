#include "app/scheduler.h"

#include <fmt/format.h>

#include "app/installation.h"

namespace stepwatch::app {

ExitStatus run_summary_on(const std::string& scheduler, const SummaryOptions& options) {
  // Not `-m`, which would import whatever `stepwatch` the current folder has, or fail with a trace.
  constexpr const char* kStart =
      "import sys\n"
      "sys.path[:] = filter(None, sys.path)\n"
      "try: import distributed; from stepwatch._spread.command import main\n"
      "except ImportError as error: sys.exit(f'error: --scheduler needs stepwatch and its extra "
      "`dask` in {sys.executable}: {error}')\n"
      "main()";
  std::vector<std::string> command = {find_python(), "-c", kStart};
  const auto pass = [&](const char* name, const auto& value) {
    command.push_back(fmt::format("--{}={}", name, value));
  };
  const auto& [run, ranks, steps, domains, names, as_range, jobs] = options.filters;
  pass("scheduler", scheduler);
  pass("format", options.presentation.format);
  pass("output", options.presentation.output.string());
  pass("top", options.presentation.top);
  pass("run", run);
  pass("ranks", ranks);
  pass("steps", steps);
  pass("jobs", jobs);
  for (const std::string& domain : domains) pass("domain", domain);
  for (const std::string& name : names) pass("name", name);
  for (const std::string& name : as_range) pass("as_range", name);
  command.emplace_back("--");
  command.insert(command.end(), options.paths.begin(), options.paths.end());
  return become(std::move(command));
}

}  // namespace stepwatch::app
