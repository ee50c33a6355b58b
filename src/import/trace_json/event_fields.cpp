#include "import/trace_json/event_fields.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"

namespace stepwatch::trace_json {

std::optional<Interval> EventFields::interval(const TraceEvent& event) {
  const auto interval = event.interval();
  if (!interval) warnings_->add(Problem::kInvalidEvent, fitting_prefix(event.name.text, 80));
  return interval;
}

std::string_view EventFields::name(const TraceEvent& event) {
  if (event.name.is_present) return event.name.text;
  warnings_->add(Problem::kUnknownName);
  return kUnnamed;
}

ThreadIndex EventFields::thread(const TraceEvent& event) {
  // Events come in runs from one thread, so the last answer is usually right.
  if (!threads_.empty() && event.process.text == last_process_ && event.thread.text == last_id_) {
    return last_thread_;
  }
  last_process_ = event.process.text;
  last_id_ = event.thread.text;
  const Thread thread{event.process.integer(), event.thread.integer()};
  const auto [entry, is_new] =
      threads_.try_emplace((thread.process ? std::to_string(*thread.process) : last_process_) +
                           '\0' + (thread.id ? std::to_string(*thread.id) : last_id_));
  if (is_new) entry->second = builder_->add_thread(thread);
  return last_thread_ = entry->second;
}

CollectiveId EventFields::collective(const TraceEvent& event) {
  StringPool& names = builder_->profile().names;
  const TraceEvent::Arguments& args = event.args;
  CollectiveId id{.group_size = args.group_size.integer(), .sequence = args.sequence.integer()};
  if (id.sequence.value_or(0) < 0) id.sequence.reset();
  if (!args.collective.text.empty()) id.operation = names.intern(args.collective.text);
  const std::string_view ranks = args.group_ranks.text;
  if (!args.group_name.text.empty() || !ranks.empty()) {
    // Groups that were split from one parent can share a name.
    id.group = names.intern(fmt::format("{} {}", args.group_name.text, ranks));
  }
  if (!id.group_size && ranks.size() > 2 && !contains(ranks, "...")) {
    id.group_size = std::ranges::count(ranks, ',') + 1;
  }
  return id;
}

}  // namespace stepwatch::trace_json
