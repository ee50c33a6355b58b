#pragma once

#include "app/command.h"
#include "app/options.h"

namespace stepwatch::app {

ExitStatus run_status(const InspectOptions& options);

}  // namespace stepwatch::app
