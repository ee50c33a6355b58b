#include "cli/commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <span>
#include <string>

#include "app/cluster.h"
#include "app/compare.h"
#include "app/control.h"
#include "app/doctor.h"
#include "app/export.h"
#include "app/memory.h"
#include "app/run.h"
#include "app/scheduler.h"
#include "app/status.h"
#include "app/summary.h"
#include "base/error.h"
#include "cli/completion.h"
#include "cli/options.h"
#include "cli/signals.h"

namespace stepwatch::cli {
namespace {

using app::ExitStatus;

CLI::App* add_summary(CLI::App& program, app::SummaryOptions& options, std::string& scheduler) {
  CLI::App& command = *program.add_subcommand(
      "summary", "Name the slow rank, and show what each step, range and kernel cost");
  add_paths(command, options.paths);
  add_presentation(command, options.presentation, {"text", "json", "csv", "sqlite", "html"},
                   "The file to write; for all tables as CSV, a folder");
  add_run_choice(command, "--run", options.filters.run, "Of recordings, this run");
  add_filters(command, options.filters);
  command
      .add_option(
          "--scheduler", scheduler,
          "Read on the workers of this Dask scheduler, or of the one in this scheduler file")
      ->type_name("ADDRESS");
  command.footer(
      "Examples:\n  stepwatch summary runs/today --steps 10-20 --format json\n"
      "  stepwatch summary runs/today -o report.html");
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
  add_presentation(command, options.presentation, {"text", "json", "html"}, "The file to write");
  add_run_choice(command, "--base-run", options.run_before, "Of recordings in BASE, this run");
  add_run_choice(command, "--new-run", options.filters.run, "Of recordings in NEW, this run");
  add_filters(command, options.filters);
  command.footer("Example:\n  stepwatch compare runs/main runs/branch --fail-above 5%");
  return &command;
}

CLI::App* add_export(CLI::App& program, app::ExportOptions& options) {
  CLI::App& command =
      *program.add_subcommand("export", "Write a run for Perfetto, or for Ascend's tools");
  add_paths(command, options.paths);
  add_choice(command, "--to", options.target, {"perfetto", "ascend-db"}, "[default: perfetto]");
  command
      .add_option("-o,--output", options.output,
                  "The file, compressed if it ends in .gz; for ascend-db, a new folder")
      ->required()
      ->type_name("PATH");
  add_run_choice(command, "--run", options.filters.run, "Of recordings, this run");
  add_reading(command, options.filters);
  command.footer(
      "Examples:\n  stepwatch export runs/today --ranks 0-3 --steps 10-12 -o timeline.json.gz\n"
      "  stepwatch export runs/today --to ascend-db -o profiles");
  return &command;
}

CLI::App* add_doctor(CLI::App& program, app::DoctorOptions& options) {
  CLI::App& command = *program.add_subcommand(
      "doctor", "Show what works on this machine, and what to do about the rest");
  command.add_option("DIR", options.folder, "Where recordings would go [default: here]")
      ->type_name("");
  add_choice(command, "--format", options.presentation.format, {"text", "json"}, "[default: text]");
  command.footer("Example:\n  stepwatch doctor runs");
  return &command;
}

CLI::App* add_completion(CLI::App& program, std::string& shell) {
  CLI::App& command = *program.add_subcommand(
      "completion", "Print a script that lets a shell complete these commands");
  add_choice(command, "SHELL", shell, {"bash", "zsh"}, "The shell that will run it")->required();
  command.footer("Example:\n  eval \"$(stepwatch completion bash)\"");
  return &command;
}

ExitStatus print(std::string_view text) {
  return app::run_command(
             [&](Warnings&) { write_text({}, [&](TextSink& sink) { sink.write(text); }); })
      .status;
}

CLI::App* add_cluster(CLI::App& program, app::ClusterOptions& options) {
  CLI::App& command =
      *program.add_subcommand("cluster", "Run recipes of msprof-analyze on Ascend databases");
  command.allow_extras();  // run_cluster refuses them, in the form that --agent asks for.
  command.option_defaults()->take_last();
  command.add_option("-d,--profiling_path", options.profiling_path, "The folder of profiles")
      ->required()
      ->type_name("DIR");
  command
      .add_option(
          "-m,--mode", options.mode,
          fmt::format("One or more, with commas, of {}", fmt::join(app::recipe_names(), ", ")))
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

CLI::App* add_run(CLI::App& program, app::RunOptions& options) {
  CLI::App& command = *program.add_subcommand("run", "Record a command, and exit as it does");
  command.positionals_at_end();
  command.add_option("-o,--output", options.folder, "The folder to record into")
      ->required()
      ->type_name("DIR");
  command.add_flag("--torch", options.watches_torch, "Record PyTorch's steps and phases by itself");
  add_choice(command, "--level", options.level, app::level_names(),
             "How much to record [default: ranges]");
  command
      .add_option("--max-size", options.max_size,
                  "Disk space for each rank, kept by dropping the oldest data [default: 1GiB]")
      ->type_name("SIZE");
  add_repeatable(command, "--domain-include", options.domain_include, "NAMES",
                 "Record only these domains, like default,model");
  add_repeatable(command, "--domain-exclude", options.domain_exclude, "NAMES",
                 "Record all domains but these");
  command.add_option("COMMAND", options.command, "The command and its arguments, after --")
      ->type_name("");
  command.footer(
      "Example:\n  stepwatch run --torch -o runs/today -- torchrun --nproc-per-node 8 train.py");
  return &command;
}

CLI::App* add_control(CLI::App& program, app::ControlOptions& options) {
  CLI::App& command = *program.add_subcommand("control", "Change how much a running job records");
  command.add_option("DIR", options.folder, "The folder that it records into")
      ->required()
      ->type_name("");
  add_choice(command, "--level", options.level, app::level_names(),
             "l0 adds launches, and l1 their shapes")
      ->required();
  add_ranks(command, options.ranks);
  command.add_option("--steps", options.steps, "For the next N steps, and then back")
      ->check(CLI::Range(1, 1'000'000'000).description(""))
      ->type_name("N");
  command.footer("Example:\n  stepwatch control runs/today --level l1 --ranks 3 --steps 5");
  return &command;
}

/// For the commands that read nothing but recordings.
CLI::App* add_inspection(CLI::App& program, const char* name, const char* description,
                         app::InspectOptions& options) {
  CLI::App& command = *program.add_subcommand(name, description);
  command.add_option("PATH", options.paths, "Recordings, or folders to search for them")
      ->required()
      ->type_name("");
  add_presentation(command, options.presentation, {"text", "json"}, "The file to write");
  add_run_choice(command, "--run", options.run, "This run");
  add_ranks(command, options.ranks);
  add_jobs(command, options.jobs);
  command.footer(fmt::format("Example:\n  stepwatch {} runs/today", name));
  return &command;
}

/// Takes a recorded command's words off the line, so that none is ever read as ours.
std::vector<std::string> split_off_command(int& argc, char** argv) {
  const std::span words(argv, argc);
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  if (dashes == words.end() || words[1] != std::string_view("run")) return {};
  argc = static_cast<int>(dashes - words.begin());
  return {dashes + 1, words.end()};
}

}  // namespace

ExitStatus run(int argc, char** argv) {
  CLI::App program("Record a training run, and find its slow rank.", "stepwatch");
  program.set_version_flag("--version", "stepwatch " STEPWATCH_VERSION);
  program.require_subcommand(0, 1);
  app::SummaryOptions summary_options;
  app::CompareOptions compare_options;
  app::ClusterOptions cluster_options;
  app::RunOptions run_options;
  app::InspectOptions inspect_options;
  const CLI::App* recording = add_run(program, run_options);
  app::ControlOptions control_options;
  const CLI::App* control = add_control(program, control_options);
  const CLI::App* status = add_inspection(
      program, "status", "Show where each rank is now, or was when it died", inspect_options);
  std::string scheduler;
  const CLI::App* summary = add_summary(program, summary_options, scheduler);
  const CLI::App* memory = add_inspection(
      program, "memory", "Show the peaks, growth and leaks of recorded memory", inspect_options);
  const CLI::App* compare = add_compare(program, compare_options);
  app::ExportOptions export_options;
  const CLI::App* exporting = add_export(program, export_options);
  const CLI::App* cluster = add_cluster(program, cluster_options);
  app::DoctorOptions doctor_options;
  const CLI::App* doctor = add_doctor(program, doctor_options);
  std::string shell;
  const CLI::App* completion = add_completion(program, shell);
  program.footer(
      "Example:\n  stepwatch run --torch -o runs/today -- torchrun --nproc-per-node 8 train.py\n"
      "  stepwatch summary runs/today\n\nEach command has its own --help.");

  const std::span words(argv, argc);
  if (argc > 1 && words[1] == kCompletionRequest) return print(complete(program, words.subspan(2)));
  const std::vector<std::string> recorded_command = split_off_command(argc, argv);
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

  if (recording->parsed()) {
    std::vector<std::string>& command = run_options.command;
    if (!command.empty() && !recorded_command.empty()) command.emplace_back("--");
    command.insert(command.end(), recorded_command.begin(), recorded_command.end());
    return app::run_recorded(run_options);
  }
  if (!scheduler.empty()) return app::run_summary_on(scheduler, summary_options);
  const TidyExit tidy;
  if (doctor->parsed()) return app::run_doctor(doctor_options);
  if (completion->parsed()) return print(completion_script(shell));
  if (exporting->parsed()) return app::run_export(export_options);
  if (control->parsed()) return app::run_control(control_options);
  if (status->parsed()) return app::run_status(inspect_options);
  if (memory->parsed()) return app::run_memory(inspect_options);
  if (summary->parsed()) return app::run_summary(summary_options);
  if (compare->parsed()) return app::run_compare(compare_options);
  if (cluster->parsed()) {
    cluster_options.unknown_options = cluster->remaining();
    return app::run_cluster(cluster_options);
  }
  std::cerr << program.help();
  return ExitStatus::kWrongUsage;
}

}  // namespace stepwatch::cli
