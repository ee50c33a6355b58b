#include "import/trace_json/dialects/ascend_mstx.h"

#include "base/text.h"
#include "format/ascend_schema.h"

namespace stepwatch::trace_json {

bool MstxSpans::take(const TraceEvent& event) {
  const char phase = event.phase_letter();
  const std::string_view category = event.category.text;
  const bool is_own_category =
      category.ends_with('x') && (category.ends_with("Tx") || category.ends_with("tx"));
  if (!is_own_category && !category.empty()) return false;
  if (is_own_category && (phase == 's' || phase == 'f')) {
    const auto time = parse_microseconds(event.start.text);
    if (time && phase == 's')
      flow_starts_.emplace(event.id.text, Point(fields_->thread(event), *time));
    if (time && phase == 'f')
      flow_ends_.emplace(Point(fields_->thread(event), *time), event.id.text);
    return true;
  }
  if ((phase != 'X' && phase != 'i' && phase != 'I') ||
      !contains(event.from_arguments, R"("event_type")"))
    return false;
  add_annotation(event);
  return true;
}

void MstxSpans::add_annotation(const TraceEvent& event) {
  TraceEvent span = event;
  if (event.phase_letter() != 'X') span.duration = {"0", true};
  const auto host = fields_->interval(span);
  if (!host) return;
  arguments_.load(event);
  add(fields_->intern_name(event), fields_->thread(event), *host);
  Annotation& added = annotations_.back();
  const auto number = arguments_.integer("event_type");
  added.is_mark = event.phase_letter() != 'X' || number == ascend::kMarker ||
                  number == ascend::kMarkerEx ||
                  arguments_.text("event_type").value_or("").starts_with("marker");
  if (const auto domain = arguments_.text("domain"); domain && !domain->empty())
    added.label.domain = builder_->profile().names.intern(*domain);
}

void MstxSpans::add(NameId name, ThreadIndex thread, Interval host) {
  annotations_.push_back({{builder_->default_domain(), name, thread}, host, host.length() == 0});
}

void MstxSpans::seal() {
  for (std::size_t i = 0; i < annotations_.size(); ++i) {
    const auto& [domain, name, thread] = annotations_[i].label;
    names_.insert(name);
    by_start_.try_emplace({{thread, annotations_[i].host.start}, name}, i);
  }
}

bool MstxSpans::take_device_span(NameId name, ThreadIndex stream, Interval device) {
  const auto flow = flow_ends_.find({stream, device.start});
  if (flow == flow_ends_.end()) return names_.contains(name);
  const auto start = flow_starts_.find(flow->second);
  const auto found =
      start != flow_starts_.end() ? by_start_.find({start->second, name}) : by_start_.end();
  if (found != by_start_.end()) {
    std::optional<Interval>& known = annotations_[found->second].device;
    known = hull(known, device);
  }
  return true;
}

void MstxSpans::finish(const std::function<ThreadIndex(ThreadIndex)>& real_thread) {
  Batch& events = builder_->events();
  for (auto& [label, host, is_mark, device] : annotations_) {
    label.thread = real_thread(label.thread);
    if (is_mark) {
      events.marks.push_back({.label = label,
                              .host = host.start,
                              .device = device ? std::optional(device->start) : std::nullopt});
    } else {
      events.ranges.push_back(
          {.label = label,
           .host = host,
           .marker_ns = device ? std::optional(device->length()) : std::nullopt});
    }
  }
}

}  // namespace stepwatch::trace_json
