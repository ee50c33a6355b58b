// Compiles only if our declarations of ACL and msprof agree with the headers in torch_npu's wheel.

// The linter runs without that wheel.
#if __has_include(<acl/acl_rt.h>) || defined(NEEDS_ASCEND_HEADERS)

#include <acl/acl_mdl.h>
#include <acl/acl_rt.h>
#include <profiling/aprof_pub.h>

#include <cstddef>

#include "erased.h"
#include "runtime/recorder/device/acl_abi.h"
#include "runtime/recorder/inject/msprof_abi.h"

namespace acl = stepwatch::recorder::device::acl;
#define SAME_FUNCTION(theirs, ours) \
  static_assert(std::is_same_v<Erased<decltype(::theirs)>::Type, Erased<ours>::Type>)
SAME_FUNCTION(aclrtGetCurrentContext, acl::GetContext);
SAME_FUNCTION(aclrtSetCurrentContext, acl::OnHandle);
SAME_FUNCTION(aclrtDestroyEvent, acl::OnHandle);
SAME_FUNCTION(aclmdlRICaptureGetInfo, acl::CaptureInfo);
SAME_FUNCTION(aclmdlRICaptureThreadExchangeMode, acl::ExchangeMode);
SAME_FUNCTION(aclrtCreateEventExWithFlag, acl::Create);
SAME_FUNCTION(aclrtCreateEventWithFlag, acl::Create);
SAME_FUNCTION(aclrtRecordEvent, acl::OnEventAndStream);
SAME_FUNCTION(aclrtQueryEventStatus, acl::Query);
SAME_FUNCTION(aclrtEventElapsedTime, acl::Elapsed);
static_assert(acl::kSuccess == ACL_SUCCESS && acl::kTimingEvent == ACL_EVENT_TIME_LINE);
static_assert(acl::kEventDone == ACL_EVENT_RECORDED_STATUS_COMPLETE);
static_assert(acl::kNotCapturing == ACL_MODEL_RI_CAPTURE_STATUS_NONE);
static_assert(acl::kRelaxedCapture == ACL_MODEL_RI_CAPTURE_MODE_RELAXED);

namespace msprof = stepwatch::recorder::inject::msprof;
SAME_FUNCTION(MsprofRegisterCallback, msprof::RegisterCallback);
SAME_FUNCTION(MsprofSysCycleTime, msprof::SysCycleTime);
SAME_FUNCTION(MsprofGetHashId, msprof::GetHashId);
SAME_FUNCTION(MsprofReportApi, msprof::ReportApi);
SAME_FUNCTION(MsprofReportCompactInfo, msprof::ReportInfo);
SAME_FUNCTION(MsprofReportAdditionalInfo, msprof::ReportInfo);
static_assert(msprof::kSwitchMessage == PROF_CTRL_SWITCH);
static_assert(msprof::kStartCommand == PROF_COMMANDHANDLE_TYPE_START);
static_assert(msprof::kStopCommand == PROF_COMMANDHANDLE_TYPE_STOP);
static_assert(msprof::kL0Switch == PROF_TASK_TIME_MASK);
static_assert(msprof::kL1Switch == PROF_TASK_TIME_L1_MASK);
static_assert(msprof::Head().magic == MSPROF_REPORT_DATA_MAGIC_NUM);
static_assert(msprof::Head().node_level == MSPROF_REPORT_NODE_LEVEL);
static_assert(msprof::Report::kNode == msprof::Report{MSPROF_REPORT_NODE_BASIC_INFO_TYPE});
static_assert(msprof::Report::kTensors == msprof::Report{MSPROF_REPORT_NODE_TENSOR_INFO_TYPE});
static_assert(msprof::Report::kLaunch == msprof::Report{MSPROF_REPORT_NODE_LAUNCH_TYPE});
static_assert(offsetof(msprof::Command, type) == offsetof(MsprofCommandHandle, type));
#define SAME_LAYOUT(ours, member, theirs, their_member)   \
  static_assert(sizeof(msprof::ours) == sizeof(theirs) && \
                offsetof(msprof::ours, member) == offsetof(theirs, their_member))
SAME_LAYOUT(Api, name, MsprofApi, itemId);
SAME_LAYOUT(Node, blocks, MsprofNodeBasicInfo, blockDim);
SAME_LAYOUT(Tensor, shape, MsrofTensorData, shape);
SAME_LAYOUT(Tensors, list, MsprofTensorInfo, tensorData);
SAME_LAYOUT(CompactInfo, node, MsprofCompactInfo, data);
SAME_LAYOUT(AdditionalInfo, tensors, MsprofAdditionalInfo, data);

#endif
