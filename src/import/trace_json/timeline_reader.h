#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <unordered_map>

#include <memory>
#include "import/importer.h"
#include "import/trace_json/event_fields.h"
#include "import/trace_json/rare_arguments.h"

namespace stepwatch::trace_json {

/// Reads back a timeline that `export` wrote, one rank at a time.
class TimelineReader {
 public:
  /// Throws Error if the header is of a later version.
  TimelineReader(Path path, const nlohmann::json& header, const ReadRequest& request,
                 const ProfileSink& sink, Warnings& warnings);

  /// Throws Error if the events are not in the order in which they were written.
  void add(const TraceEvent& event);
  /// Hands on the rank that is being read.
  void finish();

 private:
  /// One capture of one rank.
  struct Section {
    Section(const Choices& choices, Warnings& warnings)
        : builder({.step_range = choices.step_range, .communication = choices.communication}),
          fields(builder, warnings) {}

    ProfileBuilder builder;
    EventFields fields;
    /// By the numbers that the export gave tracks, threads and launches.
    std::unordered_map<std::int64_t, ThreadIndex> tracks;
    std::unordered_map<std::int64_t, ThreadIndex> threads;
    std::unordered_map<std::int64_t, LaunchIndex> launches;
    std::unordered_map<std::int64_t, CallIndex> calls;
    std::map<LaunchDetails, DetailsIndex> details;
  };

  void begin_section(const TraceEvent& event);
  void add_track(const TraceEvent& event, Section& section);
  void add_span(const TraceEvent& event, Section& section);
  void add_launch(const TraceEvent& event, Interval host, Section& section);
  CallIndex call_of(Section& section) const;
  void add_instant(const TraceEvent& event, Section& section);
  void add_recovery(Profile& profile);
  static void add_memory(const TraceEvent& event, Nanos time, std::int64_t bytes, Section& section);

  static ThreadIndex thread_of(std::optional<std::int64_t> track, Section& section);
  Label label_of(const TraceEvent& event, Section& section) const;
  void add_group(Profile& profile) const;
  CollectiveId collective_id(Profile& profile) const;
  std::optional<Tracking> tracking(Nanos start) const;
  std::optional<Nanos> time_after(Nanos start, std::string_view key) const;
  std::optional<Nanos> duration(std::string_view key) const;

  Path path_;
  const ReadRequest* request_;
  const ProfileSink* sink_;
  Warnings* warnings_;
  RareArguments arguments_;
  std::optional<std::int64_t> process_;
  std::uint32_t sections_ = 0;
  /// Null while a rank is passed over.
  std::unique_ptr<Section> section_;
};

}  // namespace stepwatch::trace_json
