#include "analysis/ranges/chores.h"

#include "base/pattern.h"
#include "base/text.h"

namespace stepwatch {

bool is_chore(std::string_view name) {
  static const Patterns chores(
      {R"((?i)checkpoint|ckpt|(?<![a-z])(sav(e|ing)|eval(uat\w+)?|valid(at\w+)?)(?![a-z]))"});
  return chores.found_in(name);
}

bool is_input_range(std::string_view name) {
  const std::string lower = ascii_lowercase(name);
  return lower == "data" ||
         contains_any(lower, {"dataload", "data_load", "data load", "load_data", "load_batch",
                              "get_batch", "next_batch", "fetch_batch", "batch-generator"});
}

}  // namespace stepwatch
