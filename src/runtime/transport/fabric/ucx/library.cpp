#include "runtime/transport/fabric/ucx/library.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <ucs/debug/log_def.h>
#include <unistd.h>

#include <array>
#include <cstdarg>
#include <cstdlib>
#include <utility>
#include <vector>

#include "runtime/transport/fabric/ucx/privacy.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::transport::ucx {
namespace {

/// UCX reads these as it is loaded. Left alone, it takes SIGBUS, SIGSEGV and SIGHUP, patches mmap
/// and munmap, and looks for a monitoring daemon.
constexpr std::array kLoadSettings = {
    "UCX_ERROR_SIGNALS=",   "UCX_DEBUG_SIGNO=0", "UCX_MEM_EVENTS=no",
    "UCX_MEMTYPE_CACHE=no", "UCX_VFS_ENABLE=no", "UCX_LOG_FILE=stderr",
};

/// Adds those settings that the user has not made, for as long as it lives.
class LoadSettings {
 public:
  LoadSettings() {
    // setenv would free the list under another thread's getenv. This one is never freed.
    static auto* list = new std::vector<char*>;
    std::vector<char*> entries;
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      entries.push_back(*entry);
    }
    for (const char* setting : kLoadSettings) {
      std::string name(setting, std::string_view(setting).find('='));
      if (std::getenv(name.c_str()) != nullptr) continue;
      entries.push_back(const_cast<char*>(setting));
      added_.push_back(std::move(name));
    }
    entries.push_back(nullptr);
    *list = std::move(entries);
    environ = list->data();
  }
  LoadSettings(const LoadSettings&) = delete;
  LoadSettings& operator=(const LoadSettings&) = delete;
  ~LoadSettings() {
    for (const std::string& name : added_) unsetenv(name.c_str());
  }

 private:
  std::vector<std::string> added_;
};

thread_local int capture_depth = 0;
thread_local std::array<char, 256> kept_error;

ucs_log_func_rc_t keep_error(const char*, unsigned, const char*, ucs_log_level_t level,
                             const ucs_log_component_config_t*, const char* format,
                             va_list arguments) {
  static const bool is_wanted = std::getenv("UCX_LOG_LEVEL") != nullptr;
  if (capture_depth == 0 || level == UCS_LOG_LEVEL_FATAL || level > UCS_LOG_LEVEL_WARN) {
    return UCS_LOG_FUNC_RC_CONTINUE;
  }
  // The first error is the cause, and the rest are what its callers make of it.
  if (level == UCS_LOG_LEVEL_ERROR && kept_error[0] == 0) {
    (void)std::vsnprintf(kept_error.data(), kept_error.size(), format, arguments);
  }
  return is_wanted ? UCS_LOG_FUNC_RC_CONTINUE : UCS_LOG_FUNC_RC_STOP;
}

/// The library, or why there is none.
std::pair<Library, std::string> load() {
  const char* chosen = std::getenv("STEPWATCH_UCX");
  const char* file = chosen != nullptr && *chosen != 0 ? chosen : "libucp.so.0";
  void* handle = nullptr;
  {
    const LoadSettings settings;
    handle = dlopen(file, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (handle == nullptr) return {{}, fmt::format("UCX cannot be loaded: {}", dlerror())};
  }
  Library library;
  std::string missing;
  const auto find = [&]<class Function>(Function& function, const char* name) {
    function = reinterpret_cast<Function>(dlsym(handle, name));
    if (function == nullptr) missing = name;
  };
#define STEPWATCH_FIND(name) find(library.name, "ucp_" #name);
  STEPWATCH_UCP_FUNCTIONS(STEPWATCH_FIND)
#undef STEPWATCH_FIND
  find(library.status_string, "ucs_status_string");
  decltype(&ucs_log_push_handler) push_handler = nullptr;
  find(push_handler, "ucs_log_push_handler");
  if (!missing.empty()) {
    return {{}, fmt::format("{} is not UCX 1.13 or newer: it lacks {}", file, missing)};
  }
  unsigned release = 0;
  library.get_version(&library.major, &library.minor, &release);
  if (std::pair(library.major, library.minor) < std::pair(1U, 13U)) {
    return {{}, fmt::format("UCX {}.{} is older than 1.13", library.major, library.minor)};
  }
  if (!keep_other_users_out(handle)) {
    return {{}, fmt::format("the shared memory of {} cannot be closed to other users", file)};
  }
  push_handler(keep_error);
  return {library, ""};
}

}  // namespace

const Library& ucp() {
  static const auto* loaded = new std::pair(load());
  if (!loaded->second.empty()) throw Error(Failure::kUnavailable, loaded->second);
  return loaded->first;
}

ScopedLogCapture::ScopedLogCapture() {
  if (capture_depth++ == 0) kept_error[0] = 0;
}

ScopedLogCapture::~ScopedLogCapture() { --capture_depth; }

std::string describe(ucs_status_t status) {
  const std::string words = ucp().status_string(status);
  return kept_error[0] == 0 ? words : fmt::format("{} ({})", words, kept_error.data());
}

void check(ucs_status_t status, std::string_view what) {
  if (status == UCS_OK) return;
  throw Error(Failure::kUnavailable, fmt::format("UCX cannot {}: {}", what, describe(status)));
}

std::string printed_by(const std::function<void(std::FILE*)>& print) {
  char* buffer = nullptr;
  std::size_t size = 0;
  std::FILE* stream = open_memstream(&buffer, &size);
  if (stream == nullptr) throw std::bad_alloc();
  print(stream);
  (void)std::fclose(stream);
  const std::unique_ptr<char, void (*)(void*)> owner(buffer, std::free);
  return {buffer, size};
}

}  // namespace stepwatch::transport::ucx
