// Compiles only if our declarations of CUDA, NVML and NVTX agree with NVIDIA's own headers.

#include <cuda.h>
#include <nvml.h>
#include <nvtx3/nvToolsExt.h>

#include <cstddef>
#include <type_traits>

#include "erased.h"
#include "runtime/recorder/device/cuda_abi.h"
#include "runtime/recorder/inject/nvtx_abi.h"
#include "runtime/recorder/vitals/nvml_abi.h"

namespace {

namespace cuda = stepwatch::recorder::device::cuda;
#define SAME_FUNCTION(name) \
  static_assert(std::is_same_v<Erased<decltype(::name)>::Type, cuda::name>)
SAME_FUNCTION(cuStreamIsCapturing);
SAME_FUNCTION(cuStreamGetCtx);
SAME_FUNCTION(cuCtxPushCurrent_v2);
SAME_FUNCTION(cuCtxPopCurrent_v2);
SAME_FUNCTION(cuCtxSetCurrent);
SAME_FUNCTION(cuThreadExchangeStreamCaptureMode);
SAME_FUNCTION(cuEventCreate);
SAME_FUNCTION(cuEventRecord);
SAME_FUNCTION(cuEventQuery);
SAME_FUNCTION(cuEventElapsedTime_v2);
SAME_FUNCTION(cuEventDestroy_v2);
SAME_FUNCTION(cuDeviceGet);
SAME_FUNCTION(cuDeviceGetPCIBusId);
static_assert(cuda::kSuccess == CUDA_SUCCESS && cuda::kNotReady == CUDA_ERROR_NOT_READY);
static_assert(cuda::kTimingEvent == CU_EVENT_DEFAULT);
static_assert(cuda::kNotCapturing == CU_STREAM_CAPTURE_STATUS_NONE);
static_assert(cuda::kRelaxedCapture == CU_STREAM_CAPTURE_MODE_RELAXED);

namespace nvml = stepwatch::recorder::vitals::nvml;
#define SAME_IN_NVML(name) static_assert(std::is_same_v<Erased<decltype(::name)>::Type, nvml::name>)
SAME_IN_NVML(nvmlInit_v2);
SAME_IN_NVML(nvmlDeviceGetHandleByPciBusId_v2);
SAME_IN_NVML(nvmlDeviceGetClockInfo);
SAME_IN_NVML(nvmlDeviceGetCurrentClocksEventReasons);
// Older drivers lack its successor.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
SAME_IN_NVML(nvmlDeviceGetTemperature);
static_assert(nvml::kSuccess == NVML_SUCCESS && nvml::kMultiprocessorClock == NVML_CLOCK_SM);
static_assert(nvml::kDieSensor == NVML_TEMPERATURE_GPU);
static_assert(nvml::kClockSetting == nvmlClocksEventReasonApplicationsClocksSetting);
static_assert(nvml::kPowerCap == nvmlClocksEventReasonSwPowerCap);
static_assert(nvml::kHardwareSlowdown == nvmlClocksThrottleReasonHwSlowdown);
static_assert(nvml::kSoftwareThermal == nvmlClocksEventReasonSwThermalSlowdown);
static_assert(nvml::kHardwareThermal == nvmlClocksThrottleReasonHwThermalSlowdown);
static_assert(nvml::kPowerBrake == nvmlClocksThrottleReasonHwPowerBrakeSlowdown);

namespace nvtx = stepwatch::recorder::inject::nvtx;
#define SAME_SLOT(ours, its_module, name)                           \
  static_assert(nvtx::ours.module == NVTX_CB_MODULE_##its_module && \
                nvtx::ours.index == NVTX_CBID_##its_module##_##name)
SAME_SLOT(kMarkEx, CORE, MarkEx);
SAME_SLOT(kMarkA, CORE, MarkA);
SAME_SLOT(kMarkW, CORE, MarkW);
SAME_SLOT(kStartEx, CORE, RangeStartEx);
SAME_SLOT(kStartA, CORE, RangeStartA);
SAME_SLOT(kStartW, CORE, RangeStartW);
SAME_SLOT(kEnd, CORE, RangeEnd);
SAME_SLOT(kPushEx, CORE, RangePushEx);
SAME_SLOT(kPushA, CORE, RangePushA);
SAME_SLOT(kPushW, CORE, RangePushW);
SAME_SLOT(kPop, CORE, RangePop);
SAME_SLOT(kDomainMark, CORE2, DomainMarkEx);
SAME_SLOT(kDomainStart, CORE2, DomainRangeStartEx);
SAME_SLOT(kDomainEnd, CORE2, DomainRangeEnd);
SAME_SLOT(kDomainPush, CORE2, DomainRangePushEx);
SAME_SLOT(kDomainPop, CORE2, DomainRangePop);
SAME_SLOT(kRegisterStringA, CORE2, DomainRegisterStringA);
SAME_SLOT(kRegisterStringW, CORE2, DomainRegisterStringW);
SAME_SLOT(kDomainCreateA, CORE2, DomainCreateA);
SAME_SLOT(kDomainCreateW, CORE2, DomainCreateW);
SAME_SLOT(kDomainDestroy, CORE2, DomainDestroy);
static_assert(sizeof(nvtx::Attributes) == sizeof(nvtxEventAttributes_t));
static_assert(offsetof(nvtx::Attributes, message_kind) ==
              offsetof(nvtxEventAttributes_t, messageType));
static_assert(sizeof(nvtx::Callbacks) == sizeof(NvtxExportTableCallbacks));
static_assert(sizeof(nvtx::VersionInfo) == sizeof(NvtxExportTableVersionInfo));
static_assert(nvtx::kCallbacksExport == NVTX_ETID_CALLBACKS);
static_assert(nvtx::kVersionExport == NVTX_ETID_VERSIONINFO);

}  // namespace
