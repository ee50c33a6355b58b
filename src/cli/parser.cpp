#include "cli/parser.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <span>
#include <string>

#include "base/error.h"
#include "cli/completion.h"
#include "commands/registry.h"

namespace stepwatch::cli {
namespace {

std::vector<Subcommand> list_subcommands() {
  std::vector<Subcommand> all = {run_subcommand(), control_subcommand(), watch_subcommand()};
  for (const engine::Command& command : commands::all())
    all.push_back(analysis_subcommand(command));
  all.insert(all.end(), {doctor_subcommand(), completion_subcommand()});
  return all;
}

std::string footer_with(std::string_view examples) {
  const std::vector<std::string> lines = CLI::detail::split(std::string(examples), '\n');
  std::string footer = lines.size() > 1 ? "Examples:" : "Example:";
  for (const std::string& line : lines) footer += "\n  " + line;
  return footer;
}

/// CLI11 only sorts the words of a subcommand by option. Request checks their values.
class SubcommandParser {
 public:
  SubcommandParser(CLI::App& program, const Usage& usage)
      : usage_(&usage),
        parser_(program.add_subcommand(std::string(usage.name), std::string(usage.purpose))) {
    parser_->footer(footer_with(usage.examples));
    if (usage.is_lenient) {
      parser_->allow_extras();
      parser_->option_defaults()->take_last();
    }
    for (const Option& option : usage.options)
      options_.push_back(add(option)->required(option.is_required));
  }

  bool was_called() const { return parser_->parsed(); }

  /// `command` is what followed `--`.
  Request make_request(const std::vector<std::string>& command) const {
    Request request{std::string(usage_->name)};
    for (std::size_t i = 0; i < options_.size(); ++i) {
      const Option& option = usage_->options[i];
      std::vector<std::string> words = options_[i]->results();
      if (!option.takes_several() && !words.empty()) words = {words.back()};
      if (option.kind == Kind::kFlag && !words.empty() && !options_[i]->as<bool>()) words.clear();
      if (option.kind == Kind::kCommand) {
        if (!words.empty() && !command.empty()) words.emplace_back("--");
        words.insert(words.end(), command.begin(), command.end());
      }
      request.set(option, std::move(words));
    }
    if (usage_->is_lenient) request.set(engine::kUnknownOptions, parser_->remaining());
    return request;
  }

 private:
  CLI::Option* add(const Option& option) {
    const std::string flags(option.flags);
    if (option.kind == Kind::kFlag)
      return parser_->add_flag(flags)->description(option.description());
    CLI::Option* added = parser_->add_option(flags, CLI::callback_t(), option.description());
    added->type_name(std::string(option.choices.empty() ? option.placeholder : option.choices));
    // An option takes one value each time, so that it cannot swallow the paths after it.
    if (option.takes_several())
      added->expected(1, -1)->allow_extra_args(option.is_positional())->take_all();
    if (option.kind == Kind::kCommand) parser_->positionals_at_end();
    return added;
  }

  const Usage* usage_;
  CLI::App* parser_;
  std::vector<const CLI::Option*> options_;
};

/// Takes a recorded command's words off the line, so that none is ever read as ours.
std::vector<std::string> split_off_command(int& argc, char** argv) {
  const std::span words(argv, argc);
  const auto dashes = std::ranges::find(words, std::string_view("--"));
  if (dashes == words.end() || words[1] != std::string_view("run")) return {};
  argc = static_cast<int>(dashes - words.begin());
  return {dashes + 1, words.end()};
}

ExitStatus refuse(const std::exception& error) {
  return engine::run_command(
             [&](Warnings&) { throw UsageError(std::string(error.what()) + " (see --help)"); })
      .status;
}

}  // namespace

ExitStatus print(std::string_view text) {
  return engine::run_command(
             [&](Warnings&) { write_text({}, [&](TextSink& sink) { sink.write(text); }); })
      .status;
}

ExitStatus run(int argc, char** argv) {
  const std::vector<Subcommand> subcommands = list_subcommands();
  const std::span words(argv, argc);
  if (argc > 1 && words[1] == kCompletionRequest)
    return print(complete(subcommands, words.subspan(2)));

  CLI::App program("Find why a distributed training job is slow or has stopped.", "stepwatch");
  program.set_version_flag("--version", "stepwatch " STEPWATCH_VERSION);
  program.require_subcommand(0, 1);
  std::vector<SubcommandParser> parsers;
  parsers.reserve(subcommands.size());
  for (const Subcommand& subcommand : subcommands) parsers.emplace_back(program, subcommand.usage);
  program.footer(
      "Example:\n  stepwatch run --torch -o runs/today -- torchrun --nproc-per-node 8 train.py\n"
      "  stepwatch summary runs/today\n\nEach command has its own --help.");

  const std::vector<std::string> recorded_command = split_off_command(argc, argv);
  try {
    program.parse(argc, argv);
    for (std::size_t i = 0; i < parsers.size(); ++i) {
      if (parsers[i].was_called())
        return subcommands[i].run(parsers[i].make_request(recorded_command));
    }
  } catch (const CLI::Success& request) {
    program.exit(request);
    return ExitStatus::kDone;
  } catch (const CLI::ParseError& error) {
    return refuse(error);
  } catch (const UsageError& error) {
    return refuse(error);
  }
  std::cerr << program.help();
  return ExitStatus::kWrongUsage;
}

}  // namespace stepwatch::cli
