#include "cli/completion.h"

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <utility>
#include <vector>

#include "app/cluster.h"
#include "base/text.h"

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

/// What an option takes is told by the placeholder that its help shows.
std::string complete_value(const CLI::Option& option, std::string_view typed) {
  const std::string type = option.get_type_name();
  if (type == "DIR" || option.get_name() == "DIR") return "folders\n";
  if (type == "PATH" || (option.get_positional() && type.empty())) return "files\n";
  Candidates candidates(typed, typed.substr(0, typed.rfind(',') + 1));
  if (type == "RECIPES") {
    for (const std::string& recipe : app::recipe_names()) candidates.offer(recipe);
  } else if (type == ascii_lowercase(type)) {
    for (const std::string& choice : CLI::detail::split(type, '|')) candidates.offer(choice);
  }
  return candidates.answer();
}

std::string complete_option(const CLI::App& command, std::string_view typed) {
  Candidates candidates(typed);
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& name : option->get_lnames())
      candidates.offer("--" + name, option->get_description());
  }
  return candidates.answer();
}

/// Null unless `word` is an option that takes a value.
const CLI::Option* option_with_value(const CLI::App& command, std::string_view word) {
  const CLI::Option* option =
      word.starts_with('-') ? command.get_option_no_throw(std::string(word)) : nullptr;
  return option != nullptr && option->get_items_expected_max() > 0 ? option : nullptr;
}

std::string complete_in(const CLI::App& command, std::span<char* const> words) {
  const std::string_view typed = words.back();
  const bool takes_command = command.get_option_no_throw("COMMAND") != nullptr;
  const CLI::Option* waiting = nullptr;
  for (std::size_t i = 1; i + 1 < words.size(); ++i) {
    const std::string_view word = words[i];
    // bash makes three words of `--format=json`.
    if (word == "=" || std::exchange(waiting, nullptr) != nullptr) continue;
    if (word == "--") return takes_command ? fmt::format("command {}\n", i + 2) : "files\n";
    if (takes_command && !word.starts_with('-')) return fmt::format("command {}\n", i + 1);
    waiting = option_with_value(command, word);
  }
  if (waiting != nullptr) return complete_value(*waiting, typed == "=" ? "" : typed);
  if (const std::size_t sign = typed.find('='); sign != std::string_view::npos) {
    const CLI::Option* option = option_with_value(command, typed.substr(0, sign));
    if (option != nullptr) return complete_value(*option, typed.substr(sign + 1));
  }
  const auto positionals =
      command.get_options([](const CLI::Option* one) { return one->get_positional(); });
  if (typed.starts_with('-') || positionals.empty()) return complete_option(command, typed);
  return takes_command ? fmt::format("command {}\n", words.size())
                       : complete_value(*positionals.front(), typed);
}

}  // namespace

std::string_view completion_script(std::string_view shell) {
  return shell == "bash" ? kBash : kZsh;
}

std::string complete(const CLI::App& program, std::span<char* const> words) {
  const std::string_view first = words.empty() ? "" : words.front();
  if (first.starts_with('-')) return complete_option(program, words.back());
  Candidates commands(first);
  for (const CLI::App* command : program.get_subcommands({})) {
    if (words.size() <= 1) commands.offer(command->get_name(), command->get_description());
    if (words.size() > 1 && command->get_name() == first) return complete_in(*command, words);
  }
  return commands.answer();
}

}  // namespace stepwatch::cli
