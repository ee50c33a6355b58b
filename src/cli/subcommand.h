#pragma once

#include <functional>
#include <string>

#include "engine/command.h"

/// The executable. Its subcommands are those of commands/registry.h and the few declared here,
/// which are no analyses.
namespace stepwatch::cli {

using engine::ExitStatus;
using engine::Option;
using engine::Request;
using engine::Usage;
using Kind = Option::Kind;

struct Subcommand {
  Usage usage;
  std::function<ExitStatus(const Request&)> run;
};

// Each is defined in the file of its name.
Subcommand run_subcommand();
Subcommand control_subcommand();
Subcommand watch_subcommand();
Subcommand doctor_subcommand();
Subcommand completion_subcommand();
/// Runs it here, or with `--scheduler` on a Dask cluster.
Subcommand analysis_subcommand(const engine::Command& command);

/// The recorder's levels, as the choices of an option.
constexpr std::string_view kLevelChoices = "off|ranges|l0|l1";

/// Writes to standard output.
ExitStatus print(std::string_view text);

}  // namespace stepwatch::cli
