// A stand-in for libcuda.so.1. It has no call that waits, so a recorder that used one would fail.

#include <utility>

#include "fake_device.h"

namespace {

thread_local void* pushed_over = nullptr;

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuStreamIsCapturing(void* /*stream*/, int* status) { return fake::is_capturing(status); }
int cuThreadExchangeStreamCaptureMode(int* mode) { return fake::exchange_mode(mode); }

int cuStreamGetCtx(void* /*stream*/, void** context) {
  *context = &fake::the_context;
  return 0;
}

int cuCtxSetCurrent(void* context) {
  fake::current_context = context;
  return 0;
}

int cuCtxPushCurrent_v2(void* context) {
  pushed_over = std::exchange(fake::current_context, context);
  return 0;
}

int cuCtxPopCurrent_v2(void** context) {
  *context = std::exchange(fake::current_context, pushed_over);
  return 0;
}

int cuEventCreate(fake::Event** event, unsigned flags) {
  fake::demand(flags == 0, "an event must keep time");
  return fake::create(event);
}

int cuEventRecord(fake::Event* event, void* stream) { return fake::record(event, stream); }

int cuEventQuery(fake::Event* event) {
  bool is_done = false;
  const int error = fake::query(event, is_done);
  return error != 0 || is_done ? error : 600;
}

/// The older name, as in drivers before CUDA 12.8.
int cuEventElapsedTime(float* milliseconds, fake::Event* from, fake::Event* to) {
  return fake::elapsed(milliseconds, from, to);
}

int cuDeviceGet(int* device, int ordinal) {
  *device = ordinal;
  return 0;
}

int cuDeviceGetPCIBusId(char* address, int size, int device) {
  return std::snprintf(address, size, "bus %d", device) > 0 ? 0 : fake::kError;
}

int cuEventDestroy_v2(fake::Event* event) { return fake::destroy(event); }
}
// NOLINTEND(readability-identifier-naming)
