#include "model/vitals.h"

#include <array>

namespace stepwatch {

std::string name_throttles(std::int64_t throttles) {
  std::string names;
  for (const char* name : std::array{"power", "temperature", "hardware", "setting"}) {
    if ((throttles & 1) != 0) names.append(names.empty() ? "" : ", ").append(name);
    throttles >>= 1;
  }
  return names.empty() ? "none" : names;
}

}  // namespace stepwatch
