#pragma once

#include "app/command.h"
#include "app/options.h"

namespace stepwatch::app {

struct DoctorOptions {
  /// Where recordings would go. It need not exist.
  Path folder = ".";
  Presentation presentation;
};

/// Changes nothing. Fails if recording into the folder cannot work.
ExitStatus run_doctor(const DoctorOptions& options);

}  // namespace stepwatch::app
