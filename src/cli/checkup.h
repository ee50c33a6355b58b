#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "table/table.h"

namespace stepwatch {

/// One thing that `doctor` looked at.
struct Check {
  enum class Status : std::uint8_t {
    kFine,
    /// It works, but not as well as it could.
    kLimited,
    /// Not every machine needs it.
    kAbsent,
    /// Recording cannot work.
    kFailed,
  };

  std::string name;
  Status status = Status::kFine;
  std::string finding;
  /// Empty if there is nothing to do.
  std::string advice;
};

std::string_view name_of(Check::Status status);

/// The table refers to `checks`, which must outlive it.
std::vector<Table> checkup_tables(const std::vector<Check>& checks);

}  // namespace stepwatch
