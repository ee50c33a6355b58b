#include "cli/subcommand.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <mntent.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/file.h"
#include "base/machine.h"
#include "base/units.h"
#include "cli/checkup_text.h"
#include "cli/installation.h"
#include "format/environment.h"
#include "stepwatch/transport.hpp"

namespace stepwatch::cli {
namespace {

namespace fs = std::filesystem;
using enum Check::Status;

constexpr Option kRecordingFolder{
    .flags = "DIR", .kind = Kind::kPath, .help = "Where recordings would go", .fallback = "."};
constexpr Option kCheckupFormat{.flags = engine::kFormat.flags,
                                .help = "The format of the result",
                                .fallback = "text",
                                .choices = "text|json"};

Check check_clock() {
  constexpr const char* kCost =
      "Events are timed by the system's monotonic clock, which costs more";
  if (environment::get(environment::kClock) == "monotonic") {
    return {"clock", kLimited, fmt::format("{}, since {} says so.", kCost, environment::kClock),
            "Unset it."};
  }
  if (is_cycle_counter_stable())
    return {"clock", kFine, "Events are timed by the processor's cycle counter."};
  return {"clock", kLimited,
          fmt::format("{}, since the kernel does not trust the cycle counter.", kCost),
          "In a virtual machine, ask for an invariant TSC; in a container, mount /sys."};
}

Check check_library() {
  const Path library = find_recorder();
  if (!library.empty() && !find_python_hook().empty()) {
    return {"recorder", kFine, fmt::format("`run` injects {}.", library.string())};
  }
  return {"recorder", kLimited,
          library.empty()
              ? "libstepwatch.so is not beside this executable, so `run` records no NVTX or MSTX."
              : "The Python hook is not beside this executable, so `run --torch` has no effect.",
          "Run the executable from where it was installed, or through a link to it."};
}

/// Only loads the library. Initialising it could take a device from a running job.
Check check_driver(const char* name, const char* library, std::string_view remedy) {
  if (::dlopen(library, RTLD_LAZY) != nullptr) {
    return {name, kFine, fmt::format("{} loads, so ranges can be timed on its streams.", library)};
  }
  const std::string_view cause = ::dlerror();
  const bool is_missing = cause.starts_with(library) && cause.ends_with(std::strerror(ENOENT));
  return {name, kAbsent,
          is_missing ? fmt::format("{} is not found.", library) : fmt::format("{}.", cause),
          fmt::format("To time ranges on such a device, {}.", remedy)};
}

void check_transports(std::vector<Check>& checks) {
  for (const auto& [name, devices, obstacle] : transport::available()) {
    const std::string list = fmt::format("{}", fmt::join(devices, ", "));
    if (devices.empty()) {
      const char* loss =
          name == "rdma" ? "Only repairs over RDMA need it." : "Repairs can go over gloo instead.";
      checks.push_back({name, kAbsent, fmt::format("No transport: {}.", obstacle), loss});
    } else if (name == "shm") {
      checks.push_back(
          {name, kFine, fmt::format("The transport for repairs uses {} within this host.", list)});
    } else {
      checks.push_back(
          {name, kFine,
           fmt::format("The transport has no authentication, so it uses this network only if your "
                       "program names it. transport=\"{}\" would open {}.",
                       name, list)});
    }
  }
}

/// `path` is canonical.
std::string file_system_of(const Path& path) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> mounts(
      ::setmntent("/proc/self/mounts", "re"), ::endmntent);
  std::string type = "an unknown file system";
  std::size_t longest = 0;
  while (const mntent* mount = mounts ? ::getmntent(mounts.get()) : nullptr) {
    const Path point = mount->mnt_dir;
    if (!is_under(path, point) || point.native().size() < longest) continue;
    longest = point.native().size();
    type = mount->mnt_type;
  }
  return type;
}

Check check_folder(const Path& given) {
  std::error_code error;
  const Path folder = fs::canonical(nearest_existing(fs::absolute(given)), error);
  if (!error && !fs::is_directory(folder, error))
    error = std::make_error_code(std::errc::not_a_directory);
  if (!error && ::access(folder.c_str(), W_OK | X_OK) != 0)
    error = {errno, std::generic_category()};
  if (error) {
    return {"folder", kFailed,
            fmt::format("{} cannot be written: {}.", given.string(), error.message()),
            "Record into another folder."};
  }
  const std::uintmax_t free = fs::space(folder, error).available;
  const std::string where =
      fmt::format("{} is on {}, with {} free.", given.string(), file_system_of(folder),
                  format_bytes(static_cast<double>(free)));
  if (free < environment::kDefaultMaxSize) {
    return {"folder", free < environment::kLeastMaxSize ? kFailed : kLimited, where,
            "A rank's recording may take 1 GiB: make room, or give `run` a smaller --max-size."};
  }
  if (is_safe_to_map(folder)) return {"folder", kFine, where};
  return {"folder", kLimited, where,
          "Recordings are copied there in the background, so a killed process loses its last "
          "events. A local disk loses nothing."};
}

std::vector<Check> examine(const Path& folder) {
  std::vector<Check> checks = {
      check_clock(),
      check_library(),
      check_folder(folder),
      check_driver("cuda", "libcuda.so.1",
                   "install NVIDIA's driver, or give the container its GPUs"),
      check_driver("ascend", "libascendcl.so", "source CANN's set_env.sh"),
      check_driver("opencl", "libOpenCL.so.1", "install an OpenCL loader and runtime")};
  check_transports(checks);
  return checks;
}

/// Changes nothing. Fails if recording into the folder cannot work.
void check_up(const Request& request) {
  const Path folder = request.path(kRecordingFolder);
  if (folder.empty()) throw UsageError("the name of the folder is empty");
  const engine::ReportResult<std::vector<Check>, checkup_tables, render_checkup> result(
      examine(folder));
  result.save(engine::Presentation(request));
  if (std::ranges::count(result.report(), kFailed, &Check::status) > 0)
    throw Error("recording cannot work here");
}

}  // namespace

Subcommand doctor_subcommand() {
  return {{"doctor",
           "Show what works on this machine, and what to do about the rest",
           {kRecordingFolder, kCheckupFormat},
           "stepwatch doctor runs"},
          [](const Request& request) {
            return engine::run_command([&](Warnings&) { check_up(request); }).status;
          }};
}

}  // namespace stepwatch::cli
