#include "engine/analysis.h"

#include <fmt/format.h>

#include "import/discover.h"

namespace stepwatch::engine {

std::string Input::where() const {
  const std::string first = paths.front().string();
  return paths.size() == 1 ? first : fmt::format("{} and {} more", first, paths.size() - 1);
}

void Analysis::check(const Request& request) const { static_cast<void>(Presentation(request)); }

void Analysis::choose(std::vector<Source>& sources, const Input& input, Warnings& warnings) const {
  choose_run(sources, {input.run}, warnings);
}

void refuse_damaged_message() {
  throw Error("a message between a worker and its client is damaged");
}

}  // namespace stepwatch::engine
