#include "cli/completion.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>
#include <vector>

namespace stepwatch::cli {
namespace {

constexpr std::string_view kBash =
#include "shells/completion.bash.inc"
    ;

constexpr std::string_view kZsh =
#include "shells/completion.zsh.inc"
    ;

/// Keeps those that begin like `typed`. `before` is the part of the word that is complete, as in a
/// list with commas.
class Candidates {
 public:
  explicit Candidates(std::string_view typed, std::string_view before = {})
      : typed_(typed), before_(before) {}

  void offer(std::string_view word, std::string_view description = {}) {
    const std::string whole = std::string(before_).append(word);
    if (whole.starts_with(typed_)) text_ += fmt::format("{}\t{}\n", whole, description);
  }
  std::string answer() const { return "words\n" + text_; }

 private:
  std::string_view typed_;
  std::string_view before_;
  std::string text_;
};

constexpr Option kShell{.flags = "SHELL",
                        .help = "The shell that will run it",
                        .choices = "bash|zsh",
                        .is_required = true};
constexpr std::string_view kAboutHelp = "Print this help message and exit";

std::string complete_value(const Option& option, std::string_view typed) {
  if (option.placeholder == "DIR" || option.flags == "DIR") return "folders\n";
  if (option.kind == Kind::kPath || option.kind == Kind::kPaths) return "files\n";
  Candidates candidates(typed, typed.substr(0, typed.rfind(',') + 1));
  for (const std::string_view words : {option.choices, option.suggestions}) {
    for (const std::string& word : engine::split_choices(words)) candidates.offer(word);
  }
  return candidates.answer();
}

std::string complete_option(const Usage& usage, std::string_view typed) {
  Candidates candidates(typed);
  candidates.offer("--help", kAboutHelp);
  for (const Option& option : usage.options) {
    if (!option.is_positional()) candidates.offer(option.long_flag(), option.description());
  }
  return candidates.answer();
}

/// Null unless `word` is an option that takes a value.
const Option* option_with_value(const Usage& usage, std::string_view word) {
  const auto found = std::ranges::find_if(usage.options, [&](const Option& option) {
    const std::string_view short_flag = option.flags.substr(0, option.flags.find(','));
    return !option.is_positional() && option.kind != Kind::kFlag &&
           (word == short_flag || word == option.long_flag());
  });
  return found != usage.options.end() ? &*found : nullptr;
}

std::string complete_in(const Usage& usage, std::span<char* const> words) {
  const std::string_view typed = words.back();
  const bool takes_command = std::ranges::count(usage.options, Kind::kCommand, &Option::kind) > 0;
  const Option* waiting = nullptr;
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    const std::string_view word = words[i];
    // bash makes three words of `--format=json`.
    if (word == "=" || std::exchange(waiting, nullptr) != nullptr) continue;
    if (word == "--") return takes_command ? fmt::format("command {}\n", i + 2) : "files\n";
    if (takes_command && !word.starts_with('-')) return fmt::format("command {}\n", i + 1);
    waiting = option_with_value(usage, word);
  }
  if (waiting != nullptr) return complete_value(*waiting, typed == "=" ? "" : typed);
  if (const std::size_t sign = typed.find('='); sign != std::string_view::npos) {
    const Option* option = option_with_value(usage, typed.substr(0, sign));
    if (option != nullptr) return complete_value(*option, typed.substr(sign + 1));
  }
  const auto positional = std::ranges::find_if(usage.options, &Option::is_positional);
  if (typed.starts_with('-') || positional == usage.options.end())
    return complete_option(usage, typed);
  return takes_command ? fmt::format("command {}\n", words.size())
                       : complete_value(*positional, typed);
}

}  // namespace

std::string complete(std::span<const Subcommand> subcommands, std::span<char* const> words) {
  const std::string_view first = words.empty() ? "" : words.front();
  if (first.starts_with('-')) {
    return complete_option(
        {.options = {{.flags = "--version", .help = "Print the version and exit"}}}, words.back());
  }
  Candidates candidates(first);
  for (const Subcommand& subcommand : subcommands) {
    const Usage& usage = subcommand.usage;
    if (words.size() <= 1) candidates.offer(usage.name, usage.purpose);
    if (words.size() > 1 && usage.name == first) return complete_in(usage, words);
  }
  return candidates.answer();
}

Subcommand completion_subcommand() {
  return {
      {"completion",
       "Print a script that lets a shell complete these commands",
       {kShell},
       R"sh(eval "$(stepwatch completion bash)")sh"},
      [](const Request& request) { return print(request.text(kShell) == "bash" ? kBash : kZsh); }};
}

}  // namespace stepwatch::cli
