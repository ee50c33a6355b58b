#include "import/trace_json/importer.h"

#include <utility>

#include <nlohmann/json.hpp>

#include "base/parallel.h"
#include "base/text.h"
#include "format/timeline.h"
#include "import/naming.h"
#include "import/stream/text_stream.h"
#include "import/trace_json/escaping.h"
#include "import/trace_json/merged_trace.h"
#include "import/trace_json/timeline_reader.h"
#include "import/trace_json/trace_stream.h"

namespace stepwatch::trace_json {
namespace {

using Ending = StreamResult::Ending;

/// How much JSON is parsed at once. It fits a level-2 cache.
constexpr std::size_t kChunkBytes = std::size_t{128} << 10;

constexpr const char* kCutCause = "the compressed data ends early";

bool is_named_json(std::string_view file_name) {
  const std::string name = ascii_lowercase(without_compression_suffix(file_name));
  // Most files of lines are logs or data sets.
  return name.ends_with(".json") || name.ends_with(".trace") ||
         (name.ends_with(".jsonl") && (contains(name, "trace") || rank_named_in(name)));
}

/// Tells a trace that is past reading from a neighbour that never was one.
[[noreturn]] void refuse(const Source& source, const StreamResult& result, bool was_cut) {
  const std::string name = source.path.filename().string();
  // What it was is lost with the cut, but it was no log.
  const Path unpacked = without_compression_suffix(name);
  if (was_cut && !result.is_trace &&
      (is_named_json(name) || is_any_of(unpacked.extension().native(), {"", ".sqlite", ".db"})))
    throw Error(source.path, kCutCause);
  if (result.ending == Ending::kComplete) throw NotAProfile(source.path, "JSON, but not a trace");
  const bool would_be_missed =
      is_named_json(name) &&
      (result.ending == Ending::kBroken || rank_named_in(name) || contains(name, "trace")) &&
      // Other tools' binary traces end in .trace too.
      (unpacked.extension() != ".trace" || rank_named_in(name));
  if (result.is_trace || source.is_explicit || would_be_missed)
    throw Error(source.path, result.cause);
  throw NotAProfile(source.path, result.cause);
}

/// Ends the reading of a rank that was not asked for.
struct NotWanted : std::exception {};

/// Sends each event to the reader of its kind of file: of one process, merged, or a timeline.
class EventRouter final : public TraceVisitor {
 public:
  EventRouter(const Source& source, const ReadRequest& request, const ProfileSink& sink,
              Warnings& warnings)
      : source_(&source),
        request_(&request),
        sink_(&sink),
        warnings_(&warnings),
        process_(source, request, warnings),
        merged_(source, request, warnings) {}

  void on_event(const TraceEvent& event) override {
    has_events_ = true;
    if (timeline_) return timeline_->add(event);
    if (merged_.take(event)) return;
    // Only an event shows that the rank is that of the whole file.
    if (std::exchange(has_new_rank_, false) && merged_.empty() &&
        !request_->wants_rank(process_.origin().rank.value_or(0))) {
      throw NotWanted();
    }
    process_.add(event);
  }

  void on_metadata(std::string_view key, std::string_view json) override {
    auto value = nlohmann::json::parse(json, nullptr, /*allow_exceptions=*/false);
    if (value.is_discarded())
      value = nlohmann::json::parse(escape_event(json), nullptr, /*allow_exceptions=*/false);
    if (value.is_discarded()) return warnings_->add(Problem::kDamagedMetadata, key);
    if (key == timeline::kHeaderKey && value.contains("timeline")) return begin_timeline(value);
    const std::optional<Rank> known = process_.origin().rank;
    process_.add_metadata(key, value);
    has_new_rank_ |= process_.origin().rank != known;
  }

  void finish(const StreamResult& result, bool was_cut) {
    const bool is_complete = result.ending == Ending::kComplete;
    ProfileBuilder& builder = process_.finish();
    const bool has_content = timeline_ || !merged_.empty() || !builder.profile().empty();
    if (!timeline_ && (!result.is_trace || (!is_complete && !has_content)))
      refuse(*source_, result, was_cut);
    if (!is_complete) warnings_->add(Problem::kCutShort, result.cause);
    if (timeline_) return timeline_->finish();
    if (merged_.empty()) return builder.push(request_->parts, *sink_, *warnings_);
    if (!builder.profile().empty())
      warnings_->add(Problem::kDamagedEvent, "some have no label of a rank");
    merged_.push(process_.origin(), *sink_);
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
  ProcessTrace process_;
  MergedTrace merged_;
  std::optional<TimelineReader> timeline_;
  bool has_events_ = false;
  bool has_new_rank_ = false;
};

class TraceImporter final : public Importer {
 public:
  TraceImporter() : Importer({"trace-json", "a Kineto or Ascend trace"}) {}

  bool probe(const FileHead& head) const override {
    return head.is_compressed() ? !head.is_database() : may_hold_json(head.start());
  }

  void read(const Source& source, const ReadRequest& request, const ProfileSink& sink,
            Warnings& warnings) const override {
    if (source.stated_rank && !request.wants_rank(*source.stated_rank)) return;

    const auto text = open_text(source.file(), request.on_progress);
    EventRouter router(source, request, sink, warnings);
    try {
      Warnings about_text;
      StreamResult result = stream_trace(*text, kChunkBytes, router, about_text,
                                         has_spare_thread() && source.size > kChunkBytes);
      warnings.merge(about_text);
      if (result.ending == Ending::kComplete && result.is_trace && text->was_cut()) {
        result = {Ending::kBroken, true, kCutCause};
      }
      router.finish(result, text->was_cut());
    } catch (const NotWanted&) {
      return;
    }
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
