#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <string>

#include "app/cluster.h"
#include "app/compare.h"
#include "app/summary.h"
#include "base/error.h"

namespace stepwatch {
namespace {

using app::ExitStatus;

void add_jobs(CLI::App& command, unsigned& jobs) {
  command.add_option("-j,--jobs", jobs, "Files to read at once [default: one for each processor]")
      ->check(CLI::Range(1, 4096).description(""))
      ->type_name("N");
}

/// An option that takes one value each time, so that it cannot swallow the paths after it.
void add_repeatable(CLI::App& command, const char* name, std::vector<std::string>& values,
                    const char* type, const char* help) {
  command.add_option(name, values, help)->type_name(type)->allow_extra_args(false);
}

void add_choice(CLI::App& command, const char* name, std::string& value,
                const std::vector<std::string>& choices, const char* help) {
  command.add_option(name, value, help)
      ->check(CLI::IsMember(choices).description(""))
      ->type_name(fmt::format("{}", fmt::join(choices, "|")));
}

void add_presentation(CLI::App& command, app::Presentation& presentation,
                      const std::vector<std::string>& formats, const char* output_help) {
  add_choice(command, "--format", presentation.format, formats,
             "[default: text, or what the name after -o suggests]");
  command.add_option("-o,--output", presentation.output, output_help)->type_name("PATH");
  command.add_option("--top", presentation.top, "Rows in each section of the text [default: 10]")
      ->check(CLI::Range(1, 1'000'000'000).description(""))
      ->type_name("N");
}

void add_filters(CLI::App& command, app::Filters& filters) {
  command.add_option("--ranks", filters.ranks, "Only these ranks, like 0-3,7")->type_name("LIST");
  command.add_option("--steps", filters.steps, "Only these steps, like 10-20")->type_name("LIST");
  add_repeatable(command, "--domain", filters.domains, "NAME",
                 "Only ranges and marks of this domain");
  add_repeatable(command, "--name", filters.names, "REGEX", "Only names that contain a match");
  add_repeatable(command, "--as-range", filters.as_range, "REGEX",
                 "Count matching operators as ranges");
  add_jobs(command, filters.jobs);
}

CLI::App* add_summary(CLI::App& program, app::SummaryOptions& options) {
  CLI::App& command = *program.add_subcommand(
      "summary", "Name the slow rank, and show what each step, range and kernel cost");
  command.add_option("PATH", options.paths, "Profiles, or folders to search for them")
      ->required()
      ->type_name("");
  add_presentation(command, options.presentation, {"text", "json", "csv", "sqlite"},
                   "The file to write; for CSV, a folder");
  add_filters(command, options.filters);
  command.footer("Example:\n  stepwatch summary runs/today --steps 10-20 --format json");
  return &command;
}

CLI::App* add_compare(CLI::App& program, app::CompareOptions& options) {
  CLI::App& command = *program.add_subcommand("compare", "Show what changed between two runs");
  command.add_option("BASE", options.before, "The profile or folder of the earlier run")
      ->required()
      ->type_name("");
  command.add_option("NEW", options.after, "That of the later run")->required()->type_name("");
  command
      .add_option("--fail-above", options.fail_above,
                  "Exit with 4 if a step grew by more, beyond the noise")
      ->type_name("PERCENT");
  add_presentation(command, options.presentation, {"text", "json"}, "The file to write");
  add_filters(command, options.filters);
  command.footer("Example:\n  stepwatch compare runs/main runs/branch --fail-above 5%");
  return &command;
}

CLI::App* add_cluster(CLI::App& program, app::ClusterOptions& options) {
  CLI::App& command =
      *program.add_subcommand("cluster", "Run recipes of msprof-analyze on Ascend databases");
  command.allow_extras();
  command.option_defaults()->take_last();
  command.add_option("-d,--profiling_path", options.profiling_path, "The folder of profiles")
      ->required()
      ->type_name("DIR");
  command
      .add_option("-m,--mode", options.mode,
                  "One or more, with commas, of mstx_sum, cluster_time_summary, slow_rank, "
                  "compute_op_sum, hccl_sum and cann_api_sum")
      ->type_name("RECIPES");
  command
      .add_option("-o,--output_path", options.output_path,
                  "Where cluster_analysis_output goes [default: the input]")
      ->type_name("DIR");
  add_choice(command, "--export_type", options.export_type, {"db", "text", "notebook"},
             "[default: db]");
  command.add_option("--rank_list", options.rank_list, "Only these ranks, like 0-3,7")
      ->type_name("LIST");
  command.add_option("--step_id", options.step_id, "Only this step")->type_name("N");
  add_choice(command, "--mstx_form", options.mstx_form, {"classic", "current"},
             "current is that of msprof-analyze 26.1 [default: classic]");
  command.add_flag("--exclude_op_name", options.exclude_op_name,
                   "compute_op_sum: leave out the table by operator name");
  command
      .add_option("--top_num", options.top_num,
                  "hccl_sum: how many operators to list [default: 15]")
      ->type_name("N");
  command.add_flag("--agent", options.agent, "Print one JSON status object");
  add_jobs(command, options.jobs);
  command.add_flag("--force")->description("Accepted, and has no effect");
  command.add_option("--parallel_mode", "Accepted, and has no effect")
      ->check(CLI::IsMember({"concurrent"}).description(""))
      ->type_name("concurrent");
  command.footer("Example:\n  stepwatch cluster -m mstx_sum -d profiles --export_type text");
  return &command;
}

ExitStatus run(int argc, char** argv) {
  CLI::App program("Find the slow rank in profiles of a training run.", "stepwatch");
  program.set_version_flag("--version", "stepwatch " STEPWATCH_VERSION);
  program.require_subcommand(0, 1);
  app::SummaryOptions summary_options;
  app::CompareOptions compare_options;
  app::ClusterOptions cluster_options;
  const CLI::App* summary = add_summary(program, summary_options);
  const CLI::App* compare = add_compare(program, compare_options);
  const CLI::App* cluster = add_cluster(program, cluster_options);
  try {
    program.parse(argc, argv);
  } catch (const CLI::Success& request) {
    program.exit(request);
    return ExitStatus::kDone;
  } catch (const CLI::ParseError& error) {
    return app::run_command(
               [&](Warnings&) { throw UsageError(std::string(error.what()) + " (see --help)"); })
        .status;
  }

  if (summary->parsed()) return app::run_summary(summary_options);
  if (compare->parsed()) return app::run_compare(compare_options);
  if (cluster->parsed()) {
    cluster_options.unknown_options = cluster->remaining();
    return app::run_cluster(cluster_options);
  }
  std::cerr << program.help();
  return ExitStatus::kWrongUsage;
}

}  // namespace
}  // namespace stepwatch

int main(int argc, char** argv) {
  try {
    return static_cast<int>(stepwatch::run(argc, argv));
  } catch (const std::exception& error) {
    std::cerr << "error: " << error.what() << '\n';
    return static_cast<int>(stepwatch::app::ExitStatus::kNothingUsable);
  }
}
