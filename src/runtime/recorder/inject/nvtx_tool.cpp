#include <dlfcn.h>

#include "runtime/recorder/inject/nvtx_abi.h"
#include "runtime/recorder/inject/tool.h"

namespace stepwatch::recorder::inject {
namespace {

using namespace nvtx;

ToolTables& tables() {
  static ToolTables instance;
  return instance;
}

const void* get_export(std::uint32_t id) {
  static constexpr Callbacks kCallbacks{sizeof(Callbacks),
                                        [](int module, FunctionTable* table, unsigned* size) {
                                          return tables().get(module, table, size) ? 1 : 0;
                                        }};
  static constexpr VersionInfo kVersionInfo{sizeof(VersionInfo), kVersion, 0, [](std::uint32_t) {}};
  if (id == kCallbacksExport) return &kCallbacks;
  return id == kVersionExport ? &kVersionInfo : nullptr;
}

/// NVTX carries no streams: its tools relate ranges to the device through the launches in them.
class NvtxTool final : public Tool {
 public:
  void* create_domain(const char* name) override { return tables().call(kDomainCreateA, name); }

  void mark(void* domain, const char* name, const stepwatch_stream* /*stream*/) override {
    annotate(kMarkEx, kDomainMark, domain, name);
  }

  Id start(void* domain, const char* name, const stepwatch_stream* /*stream*/) override {
    return annotate(kStartEx, kDomainStart, domain, name);
  }

  void end(void* domain, Id id) override {
    domain != nullptr ? tables().call(kDomainEnd, domain, id) : tables().call(kEnd, id);
  }

  Id push(void* domain, const char* name, const stepwatch_stream* /*stream*/) override {
    annotate(kPushEx, kDomainPush, domain, name);
    return 0;
  }

  void pop(void* domain, Id /*pushed*/) override {
    domain != nullptr ? tables().call(kDomainPop, domain) : tables().call(kPop);
  }

 private:
  template <class Result>
  static Result annotate(Slot<Result(const Attributes*)> in_default,
                         Slot<Result(Domain, const Attributes*)> in_domain, Domain domain,
                         const char* name) {
    const Attributes attributes{.message_kind = Message::kNarrow, .message = name};
    return domain != nullptr ? tables().call(in_domain, domain, &attributes)
                             : tables().call(in_default, &attributes);
  }
};

}  // namespace

std::unique_ptr<Tool> attach_nvtx_tool(void* library) {
  const auto entry = reinterpret_cast<int (*)(GetExport)>(::dlsym(library, kEntryPoint));
  if (entry == nullptr || entry(get_export) == 0) return nullptr;
  return std::make_unique<NvtxTool>();
}

}  // namespace stepwatch::recorder::inject
