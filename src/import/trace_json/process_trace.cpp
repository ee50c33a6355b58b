#include "import/trace_json/process_trace.h"

#include <map>
#include <ranges>

#include "import/trace_json/dialects/ascend.h"
#include "import/trace_json/dialects/kineto.h"

namespace stepwatch::trace_json {

ProcessTrace::ProcessTrace(const Source& source, const ReadRequest& request, Warnings& warnings)
    : source_(&source),
      warnings_(&warnings),
      builder_(request.choices),
      fields_(builder_, warnings) {
  origin() = {.rank = source.stated_rank, .host = source.surroundings.named_host};
  dialects_.push_back(
      std::make_unique<AscendDialect>(builder_, fields_, source.surroundings.named_rank));
  dialects_.push_back(std::make_unique<KinetoDialect>(builder_, fields_, request.parts));
}

void ProcessTrace::add(const TraceEvent& event) {
  for (const auto& dialect : dialects_) {
    if (dialect->take(event)) return;
  }
  if (event.phase_letter() == 'B' || event.phase_letter() == 'E') {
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

/// Nothing says which process a kernel is of, since correlation ids count in each.
void ProcessTrace::check_is_one_process() {
  const Profile& profile = builder_.profile();
  std::map<StepId, const Step*> firsts;
  for (const Step& step : profile.steps) {
    const Step& first = *firsts.try_emplace(step.id, &step).first->second;
    const auto process_of = [&](const Step& one) {
      return profile.threads[one.thread.value_or(0)].process;
    };
    if (process_of(first) != process_of(step) && first.host.start < step.host.end &&
        step.host.start < first.host.end)
      throw Error(source_->path,
                  "it mixes the events of several ranks; name their own files instead");
  }
}

ProfileBuilder& ProcessTrace::finish() {
  halves_.pair([this](const TraceEvent& span) { add(span); },
               [this](const TraceEvent& begin) { add_unended(begin); }, *warnings_);
  for (const auto& dialect : dialects_ | std::views::reverse) dialect->finish();
  check_is_one_process();
  builder_.finish(*warnings_);
  return builder_;
}

}  // namespace stepwatch::trace_json
