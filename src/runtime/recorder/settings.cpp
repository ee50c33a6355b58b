#include "runtime/recorder/settings.h"

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <string_view>
#include <vector>

#include "base/machine.h"

namespace stepwatch::recorder {
namespace {

std::vector<std::string> lines_of(std::string_view text) {
  std::vector<std::string> lines;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find('\n'), text.size());
    lines.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return lines;
}

std::vector<std::string> list_of(const char* const* names) {
  std::vector<std::string> list;
  for (; names != nullptr && *names != nullptr; ++names) list.emplace_back(*names);
  return list;
}

Settings make_settings(std::string_view folder, std::uint64_t max_size, DomainFilter filter,
                       std::optional<control::Level> level) {
  const std::string absolute = std::filesystem::absolute(folder);
  const std::string_view mirror = environment::get("STEPWATCH_MIRROR");
  return {.folder = absolute,
          .run = environment::choose_run_id(),
          .max_size = max_size == 0 ? environment::kDefaultMaxSize
                                    : std::max(max_size, environment::kLeastMaxSize),
          .filter = std::move(filter),
          .level = level.value_or(control::Level::kRanges),
          .is_mirrored = mirror.empty() ? !is_safe_to_map(absolute) : mirror != "0"};
}

}  // namespace

std::optional<Settings> Settings::from_environment() {
  using environment::get;
  if (get(environment::kFolder).empty()) return std::nullopt;
  return make_settings(
      get(environment::kFolder), environment::number({environment::kMaxSize}).value_or(0),
      {lines_of(get(environment::kDomainInclude)), lines_of(get(environment::kDomainExclude))},
      control::parse_level(get(environment::kLevel)));
}

Settings Settings::from_options(const char* folder, const stepwatch_options& options) {
  return make_settings(folder != nullptr ? folder : "", options.max_size,
                       {list_of(options.domain_include), list_of(options.domain_exclude)},
                       static_cast<control::Level>(
                           std::clamp<std::int64_t>(options.level, STEPWATCH_OFF, STEPWATCH_L1)));
}

stepwatch_options complete(const stepwatch_options* options) noexcept {
  stepwatch_options all = STEPWATCH_OPTIONS_INIT;
  if (options != nullptr) std::memcpy(&all, options, std::min(options->size, sizeof all));
  return all;
}

}  // namespace stepwatch::recorder
