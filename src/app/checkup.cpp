#include "app/checkup.h"

#include <array>

namespace stepwatch {

std::string_view name_of(Check::Status status) {
  constexpr std::array kNames = {"ok", "limited", "absent", "failed"};
  return kNames.at(static_cast<std::size_t>(status));
}

std::vector<Table> checkup_tables(const std::vector<Check>& checks) {
  using enum ColumnType;
  return {make_table("checks",
                     {{"name", kText}, {"status", kText}, {"finding", kText}, {"advice", kText}},
                     checks, [](const Check& check, std::vector<Cell>& row) {
                       append(row, {check.name, name_of(check.status), check.finding,
                                    check.advice.empty() ? Cell() : Cell(check.advice)});
                     })};
}

}  // namespace stepwatch
