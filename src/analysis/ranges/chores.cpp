#include "analysis/ranges/chores.h"

#include "base/pattern.h"

namespace stepwatch {

bool is_chore(std::string_view name) {
  static const Patterns chores(
      {R"((?i)checkpoint|ckpt|(?<![a-z])(sav(e|ing)|eval(uat\w+)?|valid(at\w+)?)(?![a-z]))"});
  return chores.found_in(name);
}

}  // namespace stepwatch
