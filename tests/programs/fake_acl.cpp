// A stand-in for libascendcl.so on an inference card. With OLD_RUNTIME it lacks the newer calls.

#include <utility>

#include "fake_device.h"

namespace {

int create(fake::Event** event, std::uint32_t flags) {
  fake::demand(flags == 8, "with any other flag, recording can block");
  fake::demand(fake_events_alive() < 1023, "the card has run out of events");
  return fake::create(event);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int aclInit(const char* configuration) {
  constexpr int kRepeated = 100002;
  fake::demand(configuration == nullptr, "there is no such file");
  return std::exchange(fake::current_context, &fake::the_context) == nullptr ? 0 : kRepeated;
}

int aclFinalize() { return 0; }

int aclrtGetCurrentContext(void** context) {
  *context = fake::current_context;
  return *context != nullptr ? 0 : fake::kError;
}

int aclrtSetCurrentContext(void* context) {
  fake::current_context = context;
  return 0;
}

#ifdef OLD_RUNTIME
int aclrtCreateEventWithFlag(fake::Event** event, std::uint32_t flags) {
  return create(event, flags);
}

int aclrtRecordEvent(fake::Event* event, void* stream) {
  fake::demand(!event->is_recorded, "an old event must be reset before it is recorded again");
  return fake::record(event, stream);
}
#else
int aclrtCreateEventExWithFlag(fake::Event** event, std::uint32_t flags) {
  return create(event, flags);
}

int aclrtRecordEvent(fake::Event* event, void* stream) { return fake::record(event, stream); }

int aclmdlRICaptureGetInfo(void* /*stream*/, int* status, void** /*model*/) {
  return fake::is_capturing(status);
}

int aclmdlRICaptureThreadExchangeMode(int* mode) { return fake::exchange_mode(mode); }
#endif

int aclrtQueryEventStatus(fake::Event* event, int* status) {
  bool is_done = false;
  const int error = fake::query(event, is_done);
  *status = is_done ? 1 : 0;
  return error;
}

int aclrtEventElapsedTime(float* milliseconds, fake::Event* from, fake::Event* to) {
  return fake::elapsed(milliseconds, from, to);
}

int aclrtDestroyEvent(fake::Event* event) { return fake::destroy(event); }
}
// NOLINTEND(readability-identifier-naming)
