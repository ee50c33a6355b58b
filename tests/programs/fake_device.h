// The device behind the stand-ins for the CUDA driver and Ascend's runtime. Its streams have
// clocks that a test advances by hand, and it aborts at any use that a real driver would punish.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>
#include <set>
#include <string>

namespace fake {

struct Event {
  void* context = nullptr;
  void* stream = nullptr;
  std::int64_t time = 0;
  bool is_recorded = false;
  bool is_held = false;
};

struct Device {
  std::mutex mutex;
  std::map<void*, std::int64_t> clocks;
  std::set<Event*> events;
  int events_made = 0;
  /// "hold", "capture", and "fail" with the name of a call.
  std::set<std::string> conditions;
};

inline Device& device() {
  static auto* const instance = new Device;
  return *instance;
}

constexpr int kError = 1;
constexpr int kRelaxed = 2;
inline int the_context = 0;
inline thread_local void* current_context = nullptr;
inline thread_local int capture_mode = 0;

inline void demand(bool holds, const char* rule) {
  if (holds) return;
  static_cast<void>(std::fprintf(stderr, "misuse of the driver: %s\n", rule));
  std::abort();
}

/// Holds the device for one call.
class Call {
 public:
  explicit Call(const std::string& name) : lock_(device().mutex), fails_(is("fail " + name)) {}

  static bool is(const std::string& condition) { return device().conditions.contains(condition); }
  bool fails() const { return fails_; }

 private:
  std::scoped_lock<std::mutex> lock_;
  bool fails_;
};

inline int create(Event** event) {
  const Call call("create");
  demand(current_context != nullptr, "a thread needs a context");
  if (call.fails()) return kError;
  device().events.insert(*event = new Event{current_context});
  ++device().events_made;
  return 0;
}

inline int record(Event* event, void* stream) {
  const Call call("record");
  demand(device().events.contains(event), "the event must exist");
  demand(!Call::is("capture"), "an event in a graph cannot be queried");
  if (call.fails()) return kError;
  *event = {event->context, stream, device().clocks[stream], true, Call::is("hold")};
  return 0;
}

/// Returns an error, or sets `is_done`.
inline int query(Event* event, bool& is_done) {
  const Call call("query");
  demand(device().events.contains(event) && event->is_recorded, "the event must be recorded");
  demand(current_context == event->context, "a thread needs the event's context");
  demand(!Call::is("capture") || capture_mode == kRelaxed, "a query breaks a capture");
  is_done = !event->is_held || !Call::is("hold");
  return call.fails() ? kError : 0;
}

inline int elapsed(float* milliseconds, Event* from, Event* to) {
  const Call call("elapsed");
  demand(device().events.contains(from) && device().events.contains(to), "the events must exist");
  demand(from->stream == to->stream, "the events must be of one stream");
  *milliseconds = static_cast<float>(static_cast<double>(to->time - from->time) / 1e6);
  return call.fails() ? kError : 0;
}

inline int destroy(Event* event) {
  const Call call("destroy");
  demand(device().events.erase(event) == 1, "the event must exist");
  delete event;
  return 0;
}

inline int is_capturing(int* status) {
  const Call call("is_capturing");
  *status = Call::is("capture") ? 1 : 0;
  return 0;
}

inline int exchange_mode(int* mode) {
  std::swap(*mode, capture_mode);
  return 0;
}

}  // namespace fake

// For the tests. Each stand-in is one source file.
// NOLINTBEGIN(misc-definitions-in-headers)
extern "C" {

void fake_init() { fake::current_context = &fake::the_context; }

void fake_work(void* stream, std::int64_t nanoseconds) {
  const fake::Call call("work");
  fake::device().clocks[stream] += nanoseconds;
}

void fake_set(const char* condition, int holds) {
  const fake::Call call("set");
  fake::device().conditions.erase(condition);
  if (holds != 0) fake::device().conditions.insert(condition);
}

int fake_events_made() {
  const fake::Call call("count");
  return fake::device().events_made;
}

int fake_events_alive() {
  const fake::Call call("count");
  return static_cast<int>(fake::device().events.size());
}
}
// NOLINTEND(misc-definitions-in-headers)
