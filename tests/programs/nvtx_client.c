/* A program that is annotated with NVIDIA's headers and, unless NVTX_ONLY, with ours too. */

#include <nvtx3/nvToolsExt.h>
#ifndef NVTX_ONLY
#include <stepwatch/stepwatch.h>
#endif

int main(void) {
  int failures = 0;
#ifdef NVTX_ONLY
  failures += nvtxRangePushA("outer") != 0;
#else
  failures += stepwatch_range_push("outer") != 0;
#endif
  failures += nvtxRangePushW(L"wide \u00e9\u4e2d\U0001F600") != 1;
  failures += nvtxRangePop() != 1;
  nvtxRangeEnd(nvtxRangeStartA("started"));
  nvtxMarkA("marked");

  nvtxDomainHandle_t domain = nvtxDomainCreateA("library");
  nvtxEventAttributes_t attributes = {.version = NVTX_VERSION,
                                      .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE};
  nvtxDomainMarkEx(domain, &attributes);
  attributes.messageType = NVTX_MESSAGE_TYPE_REGISTERED;
  attributes.message.registered = nvtxDomainRegisterStringA(domain, "registered");
  failures += nvtxDomainRangePushEx(domain, &attributes) != 0;
  failures += nvtxDomainRangePop(domain) != 0;
  nvtxDomainRangeEnd(domain, nvtxDomainRangeStartEx(domain, &attributes));
  nvtxDomainDestroy(domain);

  failures += nvtxRangePop() != 0;
  failures += nvtxRangePop() >= 0;
  return failures;
}
