#include "runtime/recorder/api/first_copy.h"

#include <dlfcn.h>

#include <exception>
#include <string>

#include "format/environment.h"
#include "runtime/recorder/host/host.h"
#include "runtime/recorder/host/library.h"

namespace stepwatch::recorder {
namespace {

void* first_copy = nullptr;

const void* base_of(const void* address) {
  Dl_info library = {};
  return ::dladdr(address, &library) != 0 ? library.dli_fbase : nullptr;
}

}  // namespace

bool find_first_copy() noexcept {
  try {
    for (const std::string& path : loaded_libraries()) {
      if (!environment::is_recorder(path)) continue;
      void* library = ::dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
      const void* entry = library != nullptr ? ::dlsym(library, "stepwatch_start") : nullptr;
      if (entry == nullptr) continue;
      if (base_of(entry) == base_of(static_cast<void*>(&first_copy))) break;
      first_copy = library;
      return true;
    }
  } catch (const std::exception& error) {
    warn(error.what());
  }
  return false;
}

void* symbol_of_first_copy(const char* name) noexcept { return ::dlsym(first_copy, name); }

}  // namespace stepwatch::recorder
