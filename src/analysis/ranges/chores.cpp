#include "analysis/ranges/chores.h"

#include "base/pattern.h"

namespace stepwatch {

bool is_chore(std::string_view name) {
  static const Patterns chores(
      {R"((?i)checkpoint|ckpt|(?<![a-z])(sav(e|ing)|eval(uat\w+)?|valid(at\w+)?)(?![a-z]))"});
  return chores.found_in(name);
}

bool is_input_range(std::string_view name) {
  static const Patterns fetches(
      {R"((?i)^data$|^enumerate\(DataLoader\))",
       R"((?i)(?<![a-z])(data[_ ]?load(er|ing)?(_?next|Iter)?|load_(data|batch)|(get|next|fetch)_batch|batch-generator)(?!\w))"});
  return fetches.found_in(name);
}

}  // namespace stepwatch
