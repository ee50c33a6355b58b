#include "commands/watch/watch.h"

#include "cli/signals.h"
#include "cli/subcommand.h"

namespace stepwatch::cli {

Subcommand watch_subcommand() {
  return {commands::watch_usage(), [](const Request& request) {
            const TidyExit tidy;
            return commands::watch(request);
          }};
}

}  // namespace stepwatch::cli
