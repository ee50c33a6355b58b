#include "table/common_columns.h"

#include "table/make_table.h"

namespace stepwatch {

Table warnings_table(const std::vector<Warning>& warnings) {
  return make_table(
      "warnings", "A kind of problem that was met.", warnings,
      column("code", &Warning::code, "One of the [stable codes](warnings.md)."),
      column("count", &Warning::count, Unit::kCount, "How often it was met."),
      column("message", &Warning::message, "The problem in words, with its first examples."));
}

}  // namespace stepwatch
