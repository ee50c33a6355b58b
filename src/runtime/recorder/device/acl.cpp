#include "runtime/recorder/device/acl_abi.h"
#include "runtime/recorder/device/driver.h"
#include "runtime/recorder/host/library.h"

namespace stepwatch::recorder::device {
namespace {

using namespace acl;

class AclDriver final : public Driver {
 public:
  /// Inference cards have 1023 in all, and the program needs its share.
  std::size_t most_events() const override { return 512; }

  std::optional<Context> context_of(Stream stream) override {
    int status = kNotCapturing;
    void* model = nullptr;
    // Cards that cannot capture answer with an error.
    if (capture_info_ != nullptr && capture_info_(stream, &status, &model) == kSuccess &&
        status != kNotCapturing) {
      return std::nullopt;
    }
    Context context = nullptr;
    if (get_context_(&context) != kSuccess) return std::nullopt;
    return context;
  }

  bool record(Context /*context*/, Stream stream, Event& event) override {
    if (event == nullptr && create_(&event, kTimingEvent) != kSuccess) event = nullptr;
    return event != nullptr && record_(event, stream) == kSuccess;
  }

  /// An event of the older kind would have to be reset on a stream before it is recorded again.
  bool reuses_events() const override { return create_reusable_ != nullptr; }

  void enter(Context context) override {
    int mode = kRelaxedCapture;
    if (exchange_mode_ != nullptr) exchange_mode_(&mode);
    set_context_(context);
  }

  Progress poll(Event event) override {
    int status = 0;
    if (query_(event, &status) != kSuccess) return Progress::kFailed;
    return status == kEventDone ? Progress::kDone : Progress::kPending;
  }

  std::optional<std::int64_t> elapsed(Event from, Event to) override {
    return ask_milliseconds(elapsed_, from, to);
  }

  void destroy(Event event) override { destroy_(event); }

 private:
  Library library_{"libascendcl.so"};
  GetContext* get_context_ = library_.need<GetContext>({"aclrtGetCurrentContext"});
  OnHandle* set_context_ = library_.need<OnHandle>({"aclrtSetCurrentContext"});
  CaptureInfo* capture_info_ = library_.find<CaptureInfo>({"aclmdlRICaptureGetInfo"});
  ExchangeMode* exchange_mode_ = library_.find<ExchangeMode>({"aclmdlRICaptureThreadExchangeMode"});
  Create* create_reusable_ = library_.find<Create>({"aclrtCreateEventExWithFlag"});
  Create* create_ =
      library_.need<Create>({"aclrtCreateEventExWithFlag", "aclrtCreateEventWithFlag"});
  OnEventAndStream* record_ = library_.need<OnEventAndStream>({"aclrtRecordEvent"});
  Query* query_ = library_.need<Query>({"aclrtQueryEventStatus"});
  Elapsed* elapsed_ = library_.need<Elapsed>({"aclrtEventElapsedTime"});
  OnHandle* destroy_ = library_.need<OnHandle>({"aclrtDestroyEvent"});
};

}  // namespace

std::unique_ptr<Driver> load_acl() { return std::make_unique<AclDriver>(); }

}  // namespace stepwatch::recorder::device
