#include "engine/request.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

namespace stepwatch::engine {
namespace {

void check_value(const Option& option, const std::string& value) {
  const auto refuse = [&](std::string_view wanted) {
    throw UsageError(fmt::format("{} must be {}, not '{}'", option.long_flag(), wanted, value));
  };
  const std::vector<std::string> choices = split_choices(option.choices);
  if (!choices.empty() && std::ranges::count(choices, value) == 0) {
    refuse(fmt::format("one of {}", fmt::join(choices, ", ")));
  }
  if (option.kind != Option::Kind::kInteger) return;
  const auto number = parse_integer(value);
  if (!number) refuse("a whole number");
  if (number < option.least || number > option.most)
    refuse(fmt::format("from {} to {}", option.least, option.most));
}

}  // namespace

std::string Option::name() const {
  std::string name = ascii_lowercase(long_flag().substr(long_flag().find_first_not_of('-')));
  std::ranges::replace(name, '-', '_');
  return name;
}

std::string Option::description() const {
  std::string text(help);
  if (!suggestions.empty())
    text += fmt::format(": {}", fmt::join(split_choices(suggestions), ", "));
  if (!fallback.empty()) text += fmt::format(" [default: {}]", fallback);
  return text;
}

std::vector<std::string> split_choices(std::string_view choices) {
  std::vector<std::string> list;
  for (std::size_t at = 0; at < choices.size(); at += list.back().size() + 1) {
    list.emplace_back(choices.substr(at, choices.find('|', at) - at));
  }
  return list;
}

const Option& Usage::option_named(std::string_view wanted) const {
  const auto found = std::ranges::find(options, wanted, &Option::name);
  if (found == options.end()) throw UsageError(fmt::format("{} has no option {}", name, wanted));
  return *found;
}

void Request::set(const Option& option, std::vector<std::string> given) {
  for (const std::string& value : given) check_value(option, value);
  if (!given.empty()) values[option.name()] = std::move(given);
}

std::vector<std::string> Request::texts(const Option& option) const {
  const auto found = values.find(option.name());
  return found != values.end() ? found->second : std::vector<std::string>();
}

std::vector<Path> Request::paths(const Option& option) const {
  const std::vector<std::string> given = texts(option);
  return {given.begin(), given.end()};
}

std::string Request::text(const Option& option) const {
  const std::vector<std::string> given = texts(option);
  return given.empty() ? std::string(option.fallback) : given.back();
}

std::int64_t Request::integer(const Option& option) const {
  return parse_integer(text(option)).value_or(0);
}

}  // namespace stepwatch::engine
