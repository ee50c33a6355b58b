#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"

namespace stepwatch::engine {

/// An option of a command, as a constant. The command line, its help and completion, Python's
/// keyword, the checks and the passing to other machines all follow from this one declaration.
struct Option {
  enum class Kind : std::uint8_t {
    kFlag,
    kText,
    /// It can be repeated.
    kTexts,
    kInteger,
    /// Ranks or steps, as Selection parses them.
    kIds,
    kPath,
    kPaths,
    /// Another program's command line.
    kCommand,
  };

  /// `-o,--output`, or for a positional argument a name such as `BASE`.
  std::string_view flags;
  Kind kind = Kind::kText;
  /// What the help shows for the value, unless there are choices.
  std::string_view placeholder;
  std::string_view help;
  /// The value if none is given.
  std::string_view fallback;
  /// The only values that it takes, such as `text|json`.
  std::string_view choices;
  /// In the same form, what completion offers for the items of a list with commas.
  std::string_view suggestions;
  std::int64_t least = INT64_MIN;
  std::int64_t most = INT64_MAX;
  bool is_required = false;
  /// False for one that means something only on a command line.
  bool is_for_python = true;

  bool is_positional() const { return !flags.starts_with('-'); }
  bool takes_several() const {
    return kind == Kind::kTexts || kind == Kind::kPaths || kind == Kind::kCommand;
  }
  std::string_view long_flag() const { return flags.substr(flags.find(',') + 1); }
  /// `as_range` for `--as-range`.
  std::string name() const;
  /// The help, with the suggestions and the fallback.
  std::string description() const;
};

std::vector<std::string> split_choices(std::string_view choices);

/// How a command is called.
struct Usage {
  std::string_view name;
  std::string_view purpose;
  std::vector<Option> options;
  /// One to a line.
  std::string_view examples;
  /// An option may be given twice, and the last counts. Unknown ones become kUnknownOptions.
  bool is_lenient = false;

  /// Throws UsageError if there is none.
  const Option& option_named(std::string_view wanted) const;
};

constexpr Option kUnknownOptions{.flags = "UNKNOWN", .kind = Option::Kind::kTexts};

/// A command with the values of its options, as they were typed.
struct Request {
  std::string command;
  /// By the names of the options.
  std::map<std::string, std::vector<std::string>> values;
  /// The caller keeps the result, and may ask for it in any format later. Nothing is printed.
  bool keeps_result = false;

  /// Throws UsageError for a value that the option does not take.
  void set(const Option& option, std::vector<std::string> given);

  bool has(const Option& option) const { return values.contains(option.name()); }
  std::vector<std::string> texts(const Option& option) const;
  std::vector<Path> paths(const Option& option) const;
  // These give the last value, or else the option's fallback.
  std::string text(const Option& option) const;
  Path path(const Option& option) const { return text(option); }
  /// 0 if there is neither.
  std::int64_t integer(const Option& option) const;
};

}  // namespace stepwatch::engine
