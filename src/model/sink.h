#pragma once

#include <functional>
#include <memory>

#include "model/profile.h"

namespace stepwatch {

/// Takes the events of one profile, which outlives it.
class EventSink {
 public:
  EventSink() = default;
  EventSink(const EventSink&) = delete;
  EventSink& operator=(const EventSink&) = delete;
  virtual ~EventSink() = default;

  /// Called at least once. It may change the batch, or move its events away.
  virtual void add(Batch& batch) = 0;
  /// Not called if the reading fails.
  virtual void finish() = 0;
};

/// Where every importer pushes what it reads. It is shown each profile, which it may trim, and
/// returns the sink for that profile's events, or null if it has no use for them.
using ProfileSink = std::function<std::unique_ptr<EventSink>(Profile&)>;

/// How a sink hands on what it has made of its profile.
template <class Result>
using ResultSink = std::function<void(Result)>;

/// Calls `then` when `sink` has finished, or at once if it is null.
std::unique_ptr<EventSink> after_finish(std::unique_ptr<EventSink> sink,
                                        std::function<void()> then);

/// For whoever needs all events at once: joins the batches into one.
std::unique_ptr<EventSink> gather_events(ResultSink<Batch> on_events);

}  // namespace stepwatch
