#include <sys/mman.h>

#include <string>

#include <unistd.h>
#include "base/error.h"
#include "cli/installation.h"
#include "cli/signals.h"
#include "cli/subcommand.h"
#include "engine/messages.h"
#include "engine/runner.h"

namespace stepwatch::cli {
namespace {

constexpr Option kScheduler{
    .flags = "--scheduler",
    .placeholder = "ADDRESS",
    .help =
        "Read the files on Dask workers; give the address of the scheduler, or its scheduler file"};

/// Becomes the Python that talks to Dask. The request goes by a file in memory, since it can be
/// longer than one argument may be.
ExitStatus run_on_scheduler(const Request& request) {
  // Not `-m`, which would import whatever `stepwatch` the current folder has, or fail with a trace.
  constexpr const char* kStart =
      "import sys\n"
      "sys.path[:] = filter(None, sys.path)\n"
      "try: import distributed; from stepwatch._distributed.command import main\n"
      "except ImportError as error: sys.exit(f'error: --scheduler needs stepwatch and its extra "
      "`dask` in {sys.executable}: {error}')\n"
      "main(*sys.argv[1:])";
  const int descriptor = ::memfd_create("request", 0);
  if (descriptor < 0) throw failure_to("create", "a file in memory");
  const std::string file = "/proc/self/fd/" + std::to_string(descriptor);
  const std::string message = engine::encode(request);
  for (std::string_view rest = message; !rest.empty();) {
    const ssize_t written = ::write(descriptor, rest.data(), rest.size());
    if (written < 0) throw failure_to("write", file);
    rest.remove_prefix(written);
  }
  return become({find_python(), "-c", kStart, request.text(kScheduler), file});
}

}  // namespace

Subcommand analysis_subcommand(const engine::Command& command) {
  Usage usage = command.usage;
  usage.options.push_back(kScheduler);
  return {usage, [&command](const Request& request) {
            if (!request.text(kScheduler).empty()) return run_on_scheduler(request);
            const TidyExit tidy;
            return engine::present(command, request, [&](Warnings& warnings) {
              return engine::run_locally(command, request, warnings);
            });
          }};
}

}  // namespace stepwatch::cli
