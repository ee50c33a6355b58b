#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "format/control.h"

namespace stepwatch::recorder {

/// Follows a folder's control file.
class ControlReader {
 public:
  /// Requests that are there already were meant for earlier processes.
  explicit ControlReader(const std::string& folder);

  /// Those that have come since the last call.
  std::vector<control::Request> read(bool is_remote);
  /// Whether a stack has been asked for since the last call.
  bool take_wish_for_stack() { return std::exchange(wants_stack_, false); }
  /// How much of the file has been read.
  std::uint64_t offset() const { return offset_; }

 private:
  std::string path_;
  std::uint64_t offset_ = 0;
  bool wants_stack_ = false;
};

}  // namespace stepwatch::recorder
