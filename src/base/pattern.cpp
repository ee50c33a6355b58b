#include "base/pattern.h"

#include <fmt/format.h>
#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "base/error.h"

namespace stepwatch {
namespace {

PCRE2_SPTR bytes_of(std::string_view text) {
  return reinterpret_cast<PCRE2_SPTR>(text.empty() ? "" : text.data());
}

std::string error_text(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  const int length = pcre2_get_error_message(error, message.data(), message.size());
  return {message.begin(), message.begin() + std::max(length, 0)};
}

}  // namespace

class Patterns::Compiled {
 public:
  explicit Compiled(const std::string& expression) : expression_(expression) {
    int error = 0;
    PCRE2_SIZE offset = 0;
    code_.reset(pcre2_compile(bytes_of(expression), expression.size(),
                              PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, &error, &offset, nullptr));
    if (!code_) {
      throw UsageError(fmt::format("'{}' is not a regular expression: {} at character {}",
                                   expression, error_text(error), offset));
    }
  }

  // Where this fails, the interpreter does the work.
  void make_machine_code() { pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE); }

  const std::string& expression() const { return expression_; }

  bool found_in(std::string_view text) const {
    if (text == expression_) return true;
    const std::unique_ptr<pcre2_match_data, void (*)(pcre2_match_data*)> match(
        pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
    if (!match) throw std::bad_alloc();
    const int result =
        pcre2_match(code_.get(), bytes_of(text), text.size(), 0, 0, match.get(), nullptr);
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH) return result >= 0;
    throw UsageError(
        fmt::format("'{}' is too costly to match: {}", expression_, error_text(result)));
  }

 private:
  std::string expression_;
  std::unique_ptr<pcre2_code, void (*)(pcre2_code*)> code_{nullptr, pcre2_code_free};
};

Patterns::Patterns(const std::vector<std::string>& expressions) {
  for (const std::string& expression : expressions) {
    compiled_.push_back(std::make_shared<const Compiled>(expression));
  }
}

Patterns Patterns::for_speed(const std::string& expression) {
  auto compiled = std::make_shared<Compiled>(expression);
  compiled->make_machine_code();
  Patterns patterns;
  patterns.compiled_.push_back(std::move(compiled));
  return patterns;
}

bool Patterns::found_in(std::string_view text) const {
  return std::ranges::any_of(compiled_, [&](const auto& one) { return one->found_in(text); });
}

std::vector<std::string> Patterns::expressions() const {
  std::vector<std::string> all;
  for (const auto& one : compiled_) all.push_back(one->expression());
  return all;
}

std::vector<std::string> Patterns::expressions_in(std::string_view text) const {
  std::vector<std::string> found;
  for (const auto& one : compiled_) {
    if (one->found_in(text)) found.push_back(one->expression());
  }
  return found;
}

}  // namespace stepwatch
