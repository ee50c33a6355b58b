#pragma once

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <string>
#include <vector>

#include "app/options.h"

/// The options that several commands have.
namespace stepwatch::cli {

inline void add_jobs(CLI::App& command, unsigned& jobs) {
  command.add_option("-j,--jobs", jobs, "Files to read at once [default: one for each processor]")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N");
}

/// An option that takes one value each time, so that it cannot swallow the paths after it.
inline void add_repeatable(CLI::App& command, const char* name, std::vector<std::string>& values,
                           const char* type, const char* help) {
  command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

inline CLI::Option* add_choice(CLI::App& command, const char* name, std::string& value,
                               const std::vector<std::string>& choices, const char* help) {
  return command.add_option(name, value, help)
      ->check(CLI::IsMember(choices).description(""))
      ->type_name(fmt::format("{}", fmt::join(choices, "|")));
}

inline void add_presentation(CLI::App& command, app::Presentation& presentation,
                             const std::vector<std::string>& formats, const char* output_help) {
  add_choice(command, "--format", presentation.format, formats,
             "[default: text, or what the name after -o suggests]");
  command.add_option("-o,--output", presentation.output, output_help)->type_name("PATH");
  command.add_option("--top", presentation.top, "Rows in each section of the text [default: 10]")
      ->check(CLI::Range(1, 1'000'000'000).description(""))
      ->type_name("N");
}

inline void add_run_choice(CLI::App& command, const char* name, std::string& run,
                           const char* help) {
  command
      .add_option(name, run,
                  std::string(help) + " [default: the latest that runs, else the latest]")
      ->type_name("ID");
}

inline void add_ranks(CLI::App& command, std::string& ranks) {
  command.add_option("--ranks", ranks, "Only these ranks, like 0-3,7")->type_name("LIST");
}

inline void add_reading(CLI::App& command, app::Filters& filters) {
  add_ranks(command, filters.ranks);
  command.add_option("--steps", filters.steps, "Only these steps, like 10-20")->type_name("LIST");
  add_repeatable(command, "--as-range", filters.as_range, "REGEX",
                 "Count matching operators or launches as ranges");
  add_jobs(command, filters.jobs);
}

inline void add_filters(CLI::App& command, app::Filters& filters) {
  add_repeatable(command, "--domain", filters.domains, "NAME",
                 "Only ranges and marks of this domain");
  add_repeatable(command, "--name", filters.names, "REGEX", "Only names that contain a match");
  add_reading(command, filters);
}

inline void add_paths(CLI::App& command, std::vector<Path>& paths) {
  command.add_option("PATH", paths, "Recordings, profiles, or folders to search for them")
      ->required()
      ->type_name("");
}

}  // namespace stepwatch::cli
