#include "cli/checkup_text.h"

#include <fmt/format.h>

#include <array>
#include <utility>

#include "base/text.h"

namespace stepwatch {

std::string render_checkup(const std::vector<Check>& checks, const Terminal& terminal,
                           std::size_t /*top*/) {
  using enum Emphasis;
  constexpr std::array kEmphases = {kHeading, kWarning, kFaint, kError};
  constexpr std::size_t kIndent = 19;
  std::string text;
  for (const auto& [name, status, finding, advice] : checks) {
    std::string lead = fmt::format("{:<10}", name) +
                       terminal.paint(fmt::format("{:<9}", name_of(status)),
                                      kEmphases.at(static_cast<std::size_t>(status)));
    const std::string lines =
        wrap(to_printable(advice.empty() ? finding : fmt::format("{} {}", finding, advice)),
             std::max<std::size_t>(terminal.width, 2 * kIndent) - kIndent);
    for (std::size_t at = 0; at < lines.size(); at = lines.find('\n', at) + 1) {
      text += std::exchange(lead, std::string(kIndent, ' ')) +
              lines.substr(at, lines.find('\n', at) + 1 - at);
    }
  }
  return text;
}

}  // namespace stepwatch
