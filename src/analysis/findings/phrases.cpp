#include "analysis/findings/phrases.h"

#include <fmt/format.h>

#include "base/text.h"
#include "base/units.h"

namespace stepwatch::phrases {
namespace {

std::string_view proviso(const Gain& gain) {
  return gain.is_hidden ? " once the other findings are fixed" : "";
}

}  // namespace

std::string brief(Nanos time) { return format_duration(static_cast<double>(time), 2); }

std::string in_backticks(std::string_view name) {
  constexpr std::size_t kLongestName = 100;
  const std::string_view start = fitting_prefix(name, kLongestName);
  return fmt::format("`{}{}`", start, start.size() < name.size() ? "..." : "");
}

std::string costs(const Gain& gain) {
  const std::string share = fmt::format("{:.0f}%", 100 * gain.share);
  return fmt::format("{} the job {}{}", gain.is_hidden ? "would cost" : "costs",
                     gain.per_step ? fmt::format("{} a step ({})", brief(*gain.per_step), share)
                                   : share + " of its time",
                     proviso(gain));
}

std::string would_gain(const Gain& gain) {
  if (!gain.per_step)
    return fmt::format("would save {:.0f}% of the time{}", 100 * gain.share, proviso(gain));
  return fmt::format("would make a step {} ({:.0f}%) shorter{}", brief(*gain.per_step),
                     100 * gain.share, proviso(gain));
}

}  // namespace stepwatch::phrases
