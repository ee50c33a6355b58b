// A driver that the program has added, as Python does for streams that only PyTorch can reach.

#include "runtime/recorder/device/driver.h"

namespace stepwatch::recorder::device {
namespace {

class AddedDriver final : public Driver {
 public:
  explicit AddedDriver(const stepwatch_clock& clock) : clock_(clock) {}

  std::size_t most_events() const override { return clock_.most_events; }

  std::optional<Context> context_of(Stream stream) override {
    Context context = clock_.context_of(stream);
    return context != nullptr ? std::optional(context) : std::nullopt;
  }

  bool record(Context /*context*/, Stream stream, Event& event) override {
    return clock_.record(stream, &event) == 0;
  }

  void enter(Context /*context*/) override {}

  Progress poll(Event event) override {
    const int result = clock_.poll(event);
    if (result < 0) return Progress::kFailed;
    return result > 0 ? Progress::kDone : Progress::kPending;
  }

  std::optional<std::int64_t> elapsed(Event from, Event to) override {
    std::int64_t nanoseconds = 0;
    if (clock_.elapsed(from, to, &nanoseconds) != 0) return std::nullopt;
    return nanoseconds;
  }

  void destroy(Event event) override { clock_.destroy(event); }

 private:
  stepwatch_clock clock_;
};

}  // namespace

std::unique_ptr<Driver> adapt(const stepwatch_clock& clock) {
  return std::make_unique<AddedDriver>(clock);
}

}  // namespace stepwatch::recorder::device
