#pragma once

/// What we use of the CUDA driver's interface. A test holds this against NVIDIA's cuda.h.
namespace stepwatch::recorder::device::cuda {

constexpr int kSuccess = 0;
constexpr int kNotReady = 600;
constexpr unsigned kTimingEvent = 0;
constexpr int kNotCapturing = 0;
constexpr int kRelaxedCapture = 2;

// NOLINTBEGIN(readability-identifier-naming): the vendor's names.
using cuStreamIsCapturing = int(void* stream, int* status);
using cuStreamGetCtx = int(void* stream, void** context);
using cuCtxPushCurrent_v2 = int(void* context);
using cuCtxPopCurrent_v2 = int(void** context);
using cuCtxSetCurrent = int(void* context);
using cuThreadExchangeStreamCaptureMode = int(int* mode);
using cuEventCreate = int(void** event, unsigned flags);
using cuEventRecord = int(void* event, void* stream);
using cuEventQuery = int(void* event);
using cuEventElapsedTime_v2 = int(float* milliseconds, void* from, void* to);
using cuEventDestroy_v2 = int(void* event);
using cuDeviceGet = int(int* device, int ordinal);
using cuDeviceGetPCIBusId = int(char* address, int size, int device);
// NOLINTEND(readability-identifier-naming)

}  // namespace stepwatch::recorder::device::cuda
