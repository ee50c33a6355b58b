#include "runtime/recorder/device/cuda_abi.h"
#include "runtime/recorder/device/driver.h"
#include "runtime/recorder/host/library.h"

namespace stepwatch::recorder::device {
namespace {

using namespace cuda;

class CudaDriver final : public Driver {
 public:
  std::size_t most_events() const override { return 4096; }

  std::optional<Context> context_of(Stream stream) override {
    int status = kNotCapturing;
    Context context = nullptr;
    if (is_capturing_(stream, &status) != kSuccess || status != kNotCapturing ||
        get_context_(stream, &context) != kSuccess) {
      return std::nullopt;
    }
    return context;
  }

  bool record(Context context, Stream stream, Event& event) override {
    if (event == nullptr) {
      // The stream may be another device's than the thread is using.
      if (push_context_(context) != kSuccess) return false;
      if (create_(&event, kTimingEvent) != kSuccess) event = nullptr;
      pop_context_(&context);
    }
    return event != nullptr && record_(event, stream) == kSuccess;
  }

  void enter(Context context) override {
    // In any other mode, a query from this thread would break a capture on another.
    int mode = kRelaxedCapture;
    exchange_mode_(&mode);
    set_context_(context);
  }

  Progress poll(Event event) override {
    const int result = query_(event);
    if (result == kNotReady) return Progress::kPending;
    return result == kSuccess ? Progress::kDone : Progress::kFailed;
  }

  std::optional<std::int64_t> elapsed(Event from, Event to) override {
    return ask_milliseconds(elapsed_, from, to);
  }

  void destroy(Event event) override { destroy_(event); }

 private:
  Library library_{"libcuda.so.1"};
  cuStreamIsCapturing* is_capturing_ = library_.need<cuStreamIsCapturing>({"cuStreamIsCapturing"});
  cuStreamGetCtx* get_context_ = library_.need<cuStreamGetCtx>({"cuStreamGetCtx"});
  cuCtxPushCurrent_v2* push_context_ = library_.need<cuCtxPushCurrent_v2>({"cuCtxPushCurrent_v2"});
  cuCtxPopCurrent_v2* pop_context_ = library_.need<cuCtxPopCurrent_v2>({"cuCtxPopCurrent_v2"});
  cuCtxSetCurrent* set_context_ = library_.need<cuCtxSetCurrent>({"cuCtxSetCurrent"});
  cuThreadExchangeStreamCaptureMode* exchange_mode_ =
      library_.need<cuThreadExchangeStreamCaptureMode>({"cuThreadExchangeStreamCaptureMode"});
  cuEventCreate* create_ = library_.need<cuEventCreate>({"cuEventCreate"});
  cuEventRecord* record_ = library_.need<cuEventRecord>({"cuEventRecord"});
  cuEventQuery* query_ = library_.need<cuEventQuery>({"cuEventQuery"});
  cuEventElapsedTime_v2* elapsed_ =
      library_.need<cuEventElapsedTime_v2>({"cuEventElapsedTime_v2", "cuEventElapsedTime"});
  cuEventDestroy_v2* destroy_ = library_.need<cuEventDestroy_v2>({"cuEventDestroy_v2"});
};

}  // namespace

std::unique_ptr<Driver> load_cuda() { return std::make_unique<CudaDriver>(); }

}  // namespace stepwatch::recorder::device
