#include "compat/msprof/stated.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>

#include "base/text.h"

namespace stepwatch::msprof {

std::string group_digest(std::string_view name) {
  std::uint32_t high = 0;
  std::uint32_t low = 0;
  for (const char32_t code : code_points(name)) {
    high = high * 29 + code;
    low = low * 131 + code;
  }
  return std::to_string((std::uint64_t{high} << 32) | low);
}

std::string rank_set(const std::vector<Rank>& ranks) {
  return fmt::format("({})", fmt::join(ranks, ","));
}

std::string step_label(std::optional<StepId> step) {
  return step ? fmt::format("step{}", *step) : "step";
}

double rounded_ratio(double part, double whole) {
  return whole != 0 ? std::round(1e4 * part / whole) / 1e4 : 0;
}

}  // namespace stepwatch::msprof
