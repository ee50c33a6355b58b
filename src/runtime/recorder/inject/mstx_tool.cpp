#include <dlfcn.h>

#include <map>
#include <utility>

#include "format/environment.h"
#include "runtime/recorder/host/library.h"
#include "runtime/recorder/inject/mstx_abi.h"
#include "runtime/recorder/inject/tool.h"

namespace stepwatch::recorder::inject {
namespace {

using namespace mstx;
using recording::MemoryAction;

ToolTables& tables() {
  static ToolTables instance;
  return instance;
}

/// The tool would take any other driver's handle for an Ascend stream.
Stream handle_of(const stepwatch_stream* stream) {
  return stream != nullptr && stream->driver == STEPWATCH_ACL ? stream->handle : nullptr;
}

/// Older tools have no domains, and then get every annotation in their default one.
class MstxTool final : public Tool {
 public:
  void* create_domain(const char* name) override { return tables().call(kDomainCreate, name); }

  void mark(void* domain, const char* name, const stepwatch_stream* stream) override {
    domain != nullptr ? tables().call(kDomainMark, domain, name, handle_of(stream))
                      : tables().call(kMark, name, handle_of(stream));
  }

  Id start(void* domain, const char* name, const stepwatch_stream* stream) override {
    return domain != nullptr ? tables().call(kDomainStart, domain, name, handle_of(stream))
                             : tables().call(kStart, name, handle_of(stream));
  }

  void end(void* domain, Id id) override {
    if (id == 0) return;
    domain != nullptr ? tables().call(kDomainEnd, domain, id) : tables().call(kEnd, id);
  }

  void note_memory(void* domain, const MemoryChange& change) override {
    const Span span{static_cast<std::uint32_t>(change.device), change.address, change.size};
    const bool is_on_device = change.device >= 0;
    const void* handle = nullptr;
    switch (change.action) {
      case MemoryAction::kRegisterHeap: {
        if (!is_on_device) return;
        const HeapDescription description{0, 0, &span};
        handle = tables().call(kHeapRegister, domain, &description);
        return under_control([&] { heaps_[{domain, change.address}] = handle; });
      }
      case MemoryAction::kUnregisterHeap:
        under_control([&] {
          if (const auto heap = heaps_.extract({domain, change.address})) handle = heap.mapped();
        });
        if (handle != nullptr) tables().call(kHeapUnregister, domain, handle);
        return;
      case MemoryAction::kRegisterRegion: {
        const RegisterBatch batch{nullptr, 0, 1, &span, &handle};
        if (is_on_device) tables().call(kRegionsRegister, domain, &batch);
        return;
      }
      case MemoryAction::kUnregisterRegion: {
        const Reference reference{0, change.address};
        const UnregisterBatch batch{1, &reference};
        return tables().call(kRegionsUnregister, domain, &batch);
      }
      case MemoryAction::kUsage: return;
    }
  }

 private:
  std::map<std::pair<Domain, const void*>, const void*> heaps_;
};

/// Empty unless another library than ours has the entry point there.
std::string owner_of_entry_in(void* scope) {
  Dl_info library = {};
  const void* entry = ::dlsym(scope, kEntryPoint);
  if (entry == nullptr || ::dladdr(entry, &library) == 0) return {};
  return environment::is_recorder(library.dli_fname) ? "" : library.dli_fname;
}

}  // namespace

std::string find_default_mstx_tool() {
  std::string path = owner_of_entry_in(RTLD_DEFAULT);
  // Our own entry point may come first, or these be private to a Python module. MSPTI may have
  // none of its own.
  for (const char* name : {"libmspti.so", "libprofapi.so"}) {
    const std::string loaded = path.empty() ? find_loaded_library(name) : "";
    void* library = loaded.empty() ? nullptr : ::dlopen(loaded.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library != nullptr) path = owner_of_entry_in(library);
  }
  return path;
}

std::unique_ptr<Tool> attach_mstx_tool(void* library) {
  const auto entry = reinterpret_cast<int (*)(GetTable)>(::dlsym(library, kEntryPoint));
  const GetTable get_table = [](int module, FunctionTable* table, unsigned* size) {
    return tables().get(module, table, size) ? 0 : 1;
  };
  if (entry == nullptr || entry(get_table) != 0) return nullptr;
  return std::make_unique<MstxTool>();
}

}  // namespace stepwatch::recorder::inject
