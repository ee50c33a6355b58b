#pragma once

#include <cstdint>

/// What we use of Ascend's runtime. A test holds this against the vendor's acl_rt.h.
namespace stepwatch::recorder::device::acl {

constexpr int kSuccess = 0;
/// With any other flag, recording waits when the device runs out of events.
constexpr std::uint32_t kTimingEvent = 8;
constexpr int kEventDone = 1;
constexpr int kNotCapturing = 0;
constexpr int kRelaxedCapture = 2;

using GetContext = int(void** context);
using OnHandle = int(void*);
using CaptureInfo = int(void* stream, int* status, void** model);
using ExchangeMode = int(int*);
using Create = int(void** event, std::uint32_t flags);
using OnEventAndStream = int(void* event, void* stream);
using Query = int(void* event, int* status);
using Elapsed = int(float* milliseconds, void* from, void* to);

}  // namespace stepwatch::recorder::device::acl
