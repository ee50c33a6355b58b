#pragma once

#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>

#include "base/numbers.h"

/// How `stepwatch run` and launchers tell a process what to record. All is inline, because the
/// recorder links no other layer.
namespace stepwatch::environment {

constexpr const char* kFolder = "STEPWATCH_DIR";
constexpr const char* kRunId = "STEPWATCH_RUN_ID";
constexpr const char* kMaxSize = "STEPWATCH_MAX_SIZE";
constexpr const char* kClock = "STEPWATCH_CLOCK";
constexpr const char* kLevel = "STEPWATCH_LEVEL";
/// One name to a line.
constexpr const char* kDomainInclude = "STEPWATCH_DOMAIN_INCLUDE";
constexpr const char* kDomainExclude = "STEPWATCH_DOMAIN_EXCLUDE";
constexpr const char* kNvtxTool = "NVTX_INJECTION64_PATH";
constexpr const char* kNcclPlugin = "NCCL_PROFILER_PLUGIN";
constexpr const char* kMstxTool = "MSTX_INJECTION_PATH";

constexpr std::uint64_t kDefaultMaxSize = std::uint64_t{1} << 30;
constexpr std::uint64_t kLeastMaxSize = std::uint64_t{1} << 20;

/// Begins an id that stepwatch made up. The processes of one job may each have made their own.
constexpr std::string_view kMadeUpRun = "auto-";

/// Empty if unset.
inline std::string_view get(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

/// The first of `variables` that holds a number.
inline std::optional<std::int64_t> number(std::initializer_list<const char*> variables) {
  for (const char* variable : variables) {
    if (const auto value = parse_digits(get(variable))) return value;
  }
  return std::nullopt;
}

inline std::optional<std::int64_t> rank() {
  return number({"STEPWATCH_RANK", "RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"});
}

/// Slurm's count is left out: a batch script has it without being one of those tasks.
inline std::optional<std::int64_t> world_size() {
  return number({"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE"});
}

/// How often the launcher has started this job before.
inline std::optional<std::int64_t> restarts() {
  const auto count = number({"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"});
  return count < INT32_MAX ? count : std::nullopt;
}

/// torchrun's name for the job. Empty if it has none.
inline std::string_view rendezvous_id() {
  const std::string_view id = get("TORCHELASTIC_RUN_ID");
  return id != "none" ? id : "";
}

/// Whether `path` names some installation's copy of the recorder.
inline bool is_recorder(std::string_view path) {
  return path.substr(path.rfind('/') + 1).starts_with("libstepwatch");
}

/// Six hexadecimal digits that tell apart what is made in the same second.
inline std::string random_suffix() {
  auto bits = static_cast<unsigned>(std::chrono::steady_clock::now().time_since_epoch().count());
  // Where the system gives no entropy, the clock's low bits will do.
  [[maybe_unused]] const int error = ::getentropy(&bits, sizeof bits);
  std::array<char, 8> text{};
  static_cast<void>(std::snprintf(text.data(), text.size(), "%06x", bits & 0xffffffU));
  return text.data();
}

/// The id that the user or the launcher gave this run, or else a new one.
inline std::string choose_run_id() {
  if (const auto given = get(kRunId); !given.empty()) return std::string(given);
  if (const auto job = rendezvous_id(); !job.empty()) return std::string(job);
  if (const auto job = get("SLURM_JOB_ID"); !job.empty()) {
    const auto step = get("SLURM_STEP_ID");
    return std::string("slurm-").append(job).append(step.empty() ? "" : ".").append(step);
  }
  for (const char* variable : {"PMIX_NAMESPACE", "PBS_JOBID", "LSB_JOBID"}) {
    if (const auto job = get(variable); !job.empty()) return std::string(job);
  }
  const std::time_t now = std::time(nullptr);
  std::tm utc = {};
  std::array<char, 32> date{};
  static_cast<void>(
      std::strftime(date.data(), date.size(), "%Y%m%d-%H%M%S-", ::gmtime_r(&now, &utc)));
  return std::string(kMadeUpRun) + date.data() + random_suffix();
}

}  // namespace stepwatch::environment
