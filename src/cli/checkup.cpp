#include "cli/checkup.h"

#include <array>

#include "table/make_table.h"

namespace stepwatch {

std::string_view name_of(Check::Status status) {
  constexpr std::array kNames = {"ok", "limited", "absent", "failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::vector<Table> checkup_tables(const std::vector<Check>& checks) {
  return {make_table("checks", "One thing that `doctor` looked at.", checks,
                     column("name", &Check::name, "What it is."),
                     column("status", &Check::status, "`ok`, `limited`, `absent` or `failed`."),
                     column("finding", &Check::finding, "What was found."),
                     column("advice", unless_empty(&Check::advice), "What to do about it."))};
}

}  // namespace stepwatch
