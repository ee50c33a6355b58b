#pragma once

#include <filesystem>
#include <stdexcept>
#include <string>
#include <string_view>

namespace stepwatch {

/// A failure the user can act on. The message is complete and may hold text from the input.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
  Error(const std::filesystem::path& file, std::string_view cause)
      : std::runtime_error(file.string().append(": ").append(cause)) {}
};

/// The request is wrong whatever the input holds.
class UsageError : public Error {
 public:
  using Error::Error;
};

}  // namespace stepwatch
