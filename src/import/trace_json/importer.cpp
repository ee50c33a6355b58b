#include "import/trace_json/importer.h"

#include <memory>
#include <nlohmann/json.hpp>
#include <ranges>

#include <vector>
#include "base/text.h"
#include "format/timeline.h"
#include "import/naming.h"
#include "import/trace_json/dialects/ascend.h"
#include "import/trace_json/dialects/kineto.h"
#include "import/trace_json/timeline_reader.h"
#include "import/trace_json/trace_stream.h"

namespace stepwatch::trace_json {
namespace {

using Ending = StreamResult::Ending;

/// How much JSON is parsed at once. It fits a level-2 cache.
constexpr std::size_t kChunkBytes = std::size_t{128} << 10;

/// The most particular comes first.
std::vector<std::unique_ptr<Dialect>> make_dialects(ProfileBuilder& builder, EventFields& fields,
                                                    Parts parts) {
  std::vector<std::unique_ptr<Dialect>> dialects;
  dialects.push_back(std::make_unique<AscendDialect>(builder, fields));
  dialects.push_back(std::make_unique<KinetoDialect>(builder, fields, parts));
  return dialects;
}

/// Sends each event to the dialect that knows it or, after the header of a timeline, to its reader.
class EventRouter final : public TraceVisitor {
 public:
  EventRouter(const Source& source, const ReadRequest& request, const ProfileSink& sink,
              Warnings& warnings)
      : source_(&source),
        request_(&request),
        sink_(&sink),
        warnings_(&warnings),
        builder_(request.as_range),
        fields_(builder_, warnings),
        dialects_(make_dialects(builder_, fields_, request.parts)) {
    builder_.profile().origin = {.rank = source.stated_rank,
                                 .host = source.surroundings.named_host};
  }

  void on_event(const TraceEvent& event) override {
    has_events_ = true;
    if (timeline_) return timeline_->add(event);
    for (const auto& dialect : dialects_) {
      if (dialect->take(event)) return;
    }
    if (event.phase.text == "B") {
      warnings_->add(Problem::kUnsupportedEvent);
    } else if (event.phase.text.empty() && event.name.is_present) {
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
      begin_timeline(value);
      return true;
    }
    const std::optional<Rank>& rank = builder_.profile().origin.rank;
    const std::optional<Rank> known = rank;
    for (const auto& dialect : dialects_) dialect->take_metadata(key, value);
    return rank == known || request_->wants_rank(rank.value_or(0));
  }

  /// Null for any other trace.
  TimelineReader* timeline() { return timeline_ ? &*timeline_ : nullptr; }

  ProfileBuilder& finish() {
    for (const auto& dialect : dialects_ | std::views::reverse) dialect->finish();
    builder_.finish();
    return builder_;
  }

 private:
  void begin_timeline(const nlohmann::json& header) {
    if (!source_->is_explicit && !source_->is_alone)
      throw NotAProfile(source_->path, "an export, beside other files");
    if (has_events_)
      throw Error(source_->path, "the header of this export no longer comes before its events");
    timeline_.emplace(source_->path, header, *request_, *sink_, *warnings_);
  }

  const Source* source_;
  const ReadRequest* request_;
  const ProfileSink* sink_;
  Warnings* warnings_;
  ProfileBuilder builder_;
  EventFields fields_;
  std::vector<std::unique_ptr<Dialect>> dialects_;
  std::optional<TimelineReader> timeline_;
  bool has_events_ = false;
};

bool is_named_json(std::string_view file_name) {
  const std::string name = ascii_lowercase(file_name);
  return name.ends_with(".json") || name.ends_with(".json.gz");
}

/// Tells a trace that is past reading from a neighbour that never was one.
[[noreturn]] void refuse(const Source& source, const StreamResult& result) {
  const std::string name = source.path.filename().string();
  if (result.ending == Ending::kComplete) throw NotAProfile(source.path, "JSON, but not a trace");
  const bool would_be_missed =
      is_named_json(name) &&
      (result.ending == Ending::kBroken || rank_named_in(name) || contains(name, "trace"));
  if (result.is_trace || source.is_explicit || would_be_missed)
    throw Error(source.path, result.cause);
  throw NotAProfile(source.path, result.cause);
}

class TraceImporter final : public Importer {
 public:
  TraceImporter() : Importer({"trace-json", "a Kineto or Ascend trace"}) {}

  bool probe(const FileHead& head) const override { return may_hold_json(head.start()); }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return;

    const auto text = open_text(source.file(), request.on_progress);
    EventRouter router(source, request, sink, warnings);
    StreamResult result = stream_trace(*text, kChunkBytes, router, warnings);
    if (result.ending == Ending::kStoppedByVisitor) return;
    if (result.ending == Ending::kComplete && result.is_trace && text->was_cut()) {
      result = {Ending::kBroken, true, "the gzip data ends early"};
    }

    const bool is_complete = result.ending == Ending::kComplete;
    if (TimelineReader* timeline = router.timeline()) {
      if (!is_complete) warnings.add(Problem::kCutShort, result.cause);
      return timeline->finish();
    }
    ProfileBuilder& builder = router.finish();
    if (!result.is_trace || (!is_complete && builder.profile().empty())) refuse(source, result);
    if (!is_complete) warnings.add(Problem::kCutShort, result.cause);
    builder.push(request.parts, sink, warnings);
  }

  bool claims_name(std::string_view file_name) const override { return is_named_json(file_name); }

  /// PyTorch's handler writes `<host>_<pid>.<time>.pt.trace.json`.
  void describe(Source& source) const override {
    const std::string name = source.path.filename();
    const std::size_t end = name.find(".pt.trace.json");
    std::string& host = source.surroundings.named_host;
    if (host.empty() && end != std::string::npos && end > 0)
      host = host_before(name.substr(0, name.rfind('.', end - 1)), 0);
  }
};

}  // namespace

const Importer& importer() {
  static const TraceImporter instance;
  return instance;
}

}  // namespace stepwatch::trace_json
