#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace stepwatch {

/// Regular expressions in Perl syntax, any of which may match. Safe to share between threads.
class Patterns {
 public:
  Patterns() = default;
  /// Throws UsageError for a malformed expression.
  explicit Patterns(const std::vector<std::string>& expressions);

  /// The same for fixed expressions that will be tried on very many texts.
  static Patterns for_speed(const std::string& expression);

  bool empty() const { return compiled_.empty(); }

  /// Whether an expression is found in `text`. One that spells out the whole of `text` matches
  /// too, so that a name with brackets in it can be pasted as it is.
  bool found_in(std::string_view text) const;

  std::vector<std::string> expressions() const;
  /// Those that are found in `text`.
  std::vector<std::string> expressions_in(std::string_view text) const;

 private:
  class Compiled;
  std::vector<std::shared_ptr<const Compiled>> compiled_;
};

}  // namespace stepwatch
