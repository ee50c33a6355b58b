#include "import/trace_json/reader.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "format/timeline.h"
#include "import/json_values.h"
#include "import/naming.h"
#include "import/trace_json/ascend_events.h"
#include "import/trace_json/exported_events.h"
#include "import/trace_json/kineto_events.h"
#include "import/trace_json/trace_stream.h"

namespace stepwatch::trace_json {
namespace {

using Ending = StreamResult::Ending;

/// Sends each event to the collector that knows its kind. The dialect need not be known first,
/// except that of our own exports, which begin with a header.
class Importer final : public TraceVisitor {
 public:
  Importer(const Source& source, const ReadRequest& request, const ProfileSink& sink,
           Warnings& warnings)
      : source_(&source),
        request_(&request),
        sink_(&sink),
        warnings_(&warnings),
        builder_(request.as_range),
        fields_(builder_, warnings),
        kineto_(builder_, fields_),
        ascend_(builder_, fields_) {
    builder_.profile().origin = {.rank = source.stated_rank, .host = source.named_host};
  }

  void on_event(const TraceEvent& event) override {
    const std::string_view phase = event.phase.text;
    has_events_ = true;
    if (exported_) {
      exported_->add(event);
    } else if (phase == "X") {
      add_span(event);
    } else if (phase == "s" || phase == "f") {
      if (event.category.text == "async_npu") ascend_.add_flow_end(event);
    } else if (phase == "i" || phase == "I") {
      if (request_->parts.has(Part::kMemory) && event.name.text == "[memory]")
        kineto_.add_memory(event);
    } else if (phase == "M") {
      if (event.name.text == "process_name") ascend_.add_process_name(event);
    } else if (phase == "B") {
      warnings_->add(Problem::kUnsupportedEvent);
    } else if (phase.empty() && event.name.is_present) {
      warnings_->add(Problem::kDamagedEvent, "an event has no phase");
    }
  }

  bool on_metadata(std::string_view key, std::string_view json) override {
    const auto value = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
    if (value.is_discarded()) {
      warnings_->add(Problem::kDamagedMetadata, key);
      return true;
    }
    if (key == timeline::kHeaderKey && value.contains("timeline")) {
      if (!source_->is_explicit && !source_->is_alone)
        throw NotAProfile(source_->path, "an export, beside other files");
      if (has_events_)
        throw Error(source_->path, "the header of this export no longer comes before its events");
      exported_.emplace(source_->path, value, *request_, *sink_, *warnings_);
      return true;
    }
    Origin& origin = builder_.profile().origin;
    if (key == "distributedInfo") {
      origin.world_size = whole_number_at(value, "world_size");
      const auto rank = whole_number_at(value, "rank");
      if (rank) origin.rank = rank;
      return !rank || request_->wants_rank(*rank);
    }
    const nlohmann::json member = {{"value", value}};
    if (key == "host_name") origin.host = text_at(member, "value");
    if (key == "baseTimeNanoseconds") {
      origin.time_base = std::min(whole_number_at(member, "value").value_or(0), kMaxTime);
    }
    return true;
  }

  /// Null for any other trace.
  ExportedEvents* exported() { return exported_ ? &*exported_ : nullptr; }

  Profile finish() {
    kineto_.finish();
    ascend_.finish();
    builder_.profile().origin.format = ascend_.is_ascend() ? "ascend-json" : "kineto";
    return builder_.finish();
  }

 private:
  void add_span(const TraceEvent& event) {
    const std::string_view category = event.category.text;
    if (category == "cpu_op" || category == "Operator") {
      add_operator(event);
    } else if (category == "user_annotation") {
      if (const auto host = fields_.interval(event)) {
        builder_.add_annotation(fields_.name(event), fields_.thread(event), *host,
                                fields_.collective(event));
      }
    } else if (category.empty()) {
      ascend_.add_uncategorised_span(event);
    } else {
      kineto_.add_span(event);
    }
  }

  void add_operator(const TraceEvent& event) {
    // Only Ascend writes times as strings, and only there does an operator count as a launch.
    const bool may_launch = event.start.is_string;
    const OperatorRole role = builder_.role_of(event.name.text);
    if (!role.matters() && !may_launch) return;
    const auto host = fields_.interval(event);
    if (!host) return;
    builder_.add_operator(role, event.name.text, fields_.thread(event), *host);
    if (may_launch) ascend_.add_operator(event, *host);
  }

  const Source* source_;
  const ReadRequest* request_;
  const ProfileSink* sink_;
  Warnings* warnings_;
  ProfileBuilder builder_;
  Fields fields_;
  KinetoEvents kineto_;
  AscendEvents ascend_;
  std::optional<ExportedEvents> exported_;
  bool has_events_ = false;
};

/// Tells a trace that is past reading from a neighbour that never was one.
[[noreturn]] void refuse(const Source& source, const StreamResult& result) {
  const std::string name = source.path.filename().string();
  if (result.ending == Ending::kComplete) throw NotAProfile(source.path, "JSON, but not a trace");
  const bool was_meant_as_trace =
      result.is_trace || source.is_explicit ||
      (result.ending == Ending::kBroken ? naming::is_json(name) : naming::suggests_trace(name));
  if (was_meant_as_trace) throw Error(source.path, result.cause);
  throw NotAProfile(source.path, result.cause);
}

}  // namespace

void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
          Warnings& warnings) {
  if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return;

  const auto text = open_text(source.path, request.on_progress);
  Importer importer(source, request, sink, warnings);
  StreamResult result = stream_trace(*text, request.chunk_bytes, importer, warnings);
  if (result.ending == Ending::kStoppedByVisitor) return;
  if (result.ending == Ending::kComplete && result.is_trace && text->was_cut()) {
    result = {Ending::kBroken, true, "the gzip data ends early"};
  }

  const bool is_complete = result.ending == Ending::kComplete;
  if (ExportedEvents* exported = importer.exported()) {
    if (!is_complete) warnings.add(Problem::kCutShort, result.cause);
    return exported->finish();
  }
  Profile profile = importer.finish();
  if (!result.is_trace || (!is_complete && profile.empty())) refuse(source, result);
  if (!is_complete) warnings.add(Problem::kCutShort, result.cause);
  sink(std::move(profile));
}

}  // namespace stepwatch::trace_json
