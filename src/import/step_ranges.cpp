#include "import/step_ranges.h"

#include <algorithm>
#include <utility>

#include "base/numbers.h"
#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch {
namespace {

/// A name without the number that it ends in, and that number.
std::pair<std::string_view, std::optional<StepId>> split_number(std::string_view name) {
  const std::size_t digits = name.find_last_not_of("0123456789") + 1;
  return {name.substr(0, digits), parse_digits(name.substr(digits))};
}

}  // namespace

bool is_server_step(std::string_view name) {
  // From annotate_profile in vLLM's gpu_worker.py, and build_step_span_name in SGLang.
  static const Patterns forms(
      {R"(^execute_(new_\d+_cached_\d+|(\d+_)?context_\d+\(.*_generation_)|^step\[[A-Z_0-9]+ bs=)"});
  return starts_with_any(name, {"execute_", "step["}) && forms.found_in(name);
}

bool StepRanges::is_step(NameId name) {
  answers_.resize(profile_->names.size());
  std::optional<bool>& answer = answers_[index_of(name)];
  if (!answer) {
    const std::string_view text = profile_->names[name];
    answer = chosen_.empty() ? is_server_step(text) : chosen_.found_in(text);
    if (*answer) profile_->chosen_names.insert(name);
  }
  return *answer;
}

void StepRanges::add(std::span<const Range> ranges) {
  for (const Range& range : ranges) {
    if (is_step(range.label.name)) found_.push_back(range);
  }
}

std::vector<Step> StepRanges::finish() {
  sort_rows(found_, {},
            [](const Range& range) { return std::pair(range.host.start, -range.host.end); });
  std::vector<Step> steps;
  bool names_count = !chosen_.empty();
  for (const Range& range : found_) {
    if (!steps.empty() && range.host.start < steps.back().host.end) continue;
    const auto [stem, number] = split_number(profile_->names[range.label.name]);
    names_count = names_count && number &&
                  stem == split_number(profile_->names[found_.front().label.name]).first &&
                  (steps.empty() || number > steps.back().id);
    steps.push_back({number.value_or(0), range.host, range.label.thread, /*is_finished=*/true,
                     /*is_range=*/true});
  }
  for (StepId place = 0; !names_count && place < std::ssize(steps); ++place)
    steps[place].id = place + 1;
  return steps;
}

}  // namespace stepwatch
