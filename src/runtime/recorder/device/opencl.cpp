#include "runtime/recorder/device/driver.h"
#include "runtime/recorder/host/library.h"

namespace stepwatch::recorder::device {
namespace {

constexpr std::int32_t kSuccess = 0;
constexpr std::uint32_t kExecutionStatus = 0x11d3;
constexpr std::int32_t kComplete = 0;
constexpr std::uint32_t kCommandEnd = 0x1283;

using EnqueueMarker = std::int32_t(Stream, std::uint32_t waits, const Event*, Event*);
using GetInfo = std::int32_t(Event, std::uint32_t what, std::size_t size, void*, std::size_t*);
using Release = std::int32_t(Event);

class OpenClDriver final : public Driver {
 public:
  std::size_t most_events() const override { return 4096; }

  /// Events come from their queue, so all can count as one pool.
  std::optional<Context> context_of(Stream /*queue*/) override { return nullptr; }

  bool record(Context /*context*/, Stream queue, Event& event) override {
    if (enqueue_marker_(queue, 0, nullptr, &event) == kSuccess) return true;
    event = nullptr;
    return false;
  }

  bool reuses_events() const override { return false; }
  void enter(Context /*context*/) override {}

  Progress poll(Event event) override {
    std::int32_t status = 0;
    if (event_info_(event, kExecutionStatus, sizeof status, &status, nullptr) != kSuccess ||
        status < 0) {
      return Progress::kFailed;
    }
    return status == kComplete ? Progress::kDone : Progress::kPending;
  }

  std::optional<std::int64_t> elapsed(Event from, Event to) override {
    std::uint64_t start = 0;
    std::uint64_t end = 0;
    if (profiling_info_(from, kCommandEnd, sizeof start, &start, nullptr) != kSuccess ||
        profiling_info_(to, kCommandEnd, sizeof end, &end, nullptr) != kSuccess) {
      return std::nullopt;
    }
    return static_cast<std::int64_t>(end - start);
  }

  void destroy(Event event) override { release_(event); }

 private:
  Library library_{"libOpenCL.so.1"};
  EnqueueMarker* enqueue_marker_ = library_.need<EnqueueMarker>({"clEnqueueMarkerWithWaitList"});
  GetInfo* event_info_ = library_.need<GetInfo>({"clGetEventInfo"});
  GetInfo* profiling_info_ = library_.need<GetInfo>({"clGetEventProfilingInfo"});
  Release* release_ = library_.need<Release>({"clReleaseEvent"});
};

}  // namespace

std::unique_ptr<Driver> load_opencl() { return std::make_unique<OpenClDriver>(); }

}  // namespace stepwatch::recorder::device
