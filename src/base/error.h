#pragma once

#include <cerrno>
#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>
#include <system_error>

namespace stepwatch {

/// A failure the user can act on. The message is complete and may hold text from the input.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(const std::filesystem::path& file, std::string_view cause)
      : std::runtime_error(file.string().append(": ").append(cause)) {}
};

/// "FILE: cannot ACTION: CAUSE".
inline Error failure_to(std::string_view action, const std::filesystem::path& file,
                        std::error_code cause = {errno, std::generic_category()}) {
  return {file, std::string("cannot ").append(action).append(": ").append(cause.message())};
}

/// The request is wrong whatever the input holds.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace stepwatch
