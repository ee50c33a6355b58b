#include "base/run_label.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

namespace stepwatch {

std::string RunLabel::display() const {
  return fmt::format("{}, begun {:%F %T} UTC", id, fmt::gmtime(began / 1'000'000'000));
}

}  // namespace stepwatch
