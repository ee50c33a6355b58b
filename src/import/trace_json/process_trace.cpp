#include "import/trace_json/process_trace.h"

#include <ranges>

#include "import/trace_json/dialects/ascend.h"
#include "import/trace_json/dialects/kineto.h"

namespace stepwatch::trace_json {

ProcessTrace::ProcessTrace(const Source& source, const ReadRequest& request, Warnings& warnings)
    : warnings_(&warnings), builder_(request.choices), fields_(builder_, warnings) {
  origin() = {.rank = source.stated_rank, .host = source.surroundings.named_host};
  dialects_.push_back(
      std::make_unique<AscendDialect>(builder_, fields_, source.surroundings.named_rank));
  dialects_.push_back(std::make_unique<KinetoDialect>(builder_, fields_, request.parts));
}

void ProcessTrace::add(const TraceEvent& event) {
  for (const auto& dialect : dialects_) {
    if (dialect->take(event)) return;
  }
  if (event.phase.text == "B" || event.phase.text == "E") {
    halves_.add(event, fields_.thread(event), *warnings_);
  } else if (event.phase.text.empty() && event.name.is_present) {
    warnings_->add(Problem::kDamagedEvent, "an event has no phase");
  }
}

void ProcessTrace::add_metadata(std::string_view key, const nlohmann::json& value) {
  for (const auto& dialect : dialects_) dialect->take_metadata(key, value);
}

void ProcessTrace::add_unended(const TraceEvent& event) {
  if (event.category.text != "user_annotation")
    return warnings_->add(Problem::kInvalidEvent, "a B event has no E");
  builder_.profile().open_ranges.push_back(
      {{builder_.default_domain(), fields_.intern_name(event), fields_.thread(event)},
       parse_microseconds(event.start.text).value_or(0)});
}

ProfileBuilder& ProcessTrace::finish() {
  halves_.pair([this](const TraceEvent& span) { add(span); },
               [this](const TraceEvent& begin) { add_unended(begin); }, *warnings_);
  for (const auto& dialect : dialects_ | std::views::reverse) dialect->finish();
  builder_.finish(*warnings_);
  return builder_;
}

}  // namespace stepwatch::trace_json
