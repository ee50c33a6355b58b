#include "runtime/recorder/rank_info.h"

#include <string>
#include <string_view>

#include "format/environment.h"
#include "runtime/recorder/events/names.h"
#include "runtime/recorder/storage/storage.h"

namespace stepwatch::recorder {
namespace {

/// FNV-1a, since hosts with different builds have to agree. 0 for no text.
std::uint64_t hash_of(std::string_view text) {
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const unsigned char byte : text) hash = (hash ^ byte) * 0x100000001b3;
  return text.empty() ? 0 : hash;
}

std::string name_job_step() {
  using environment::get;
  if (const auto job = get("PMIX_NAMESPACE"); !job.empty()) return std::string(job);
  const auto step = get("SLURM_STEP_ID");
  return step.empty() ? "" : std::string(get("SLURM_JOB_ID")).append(".").append(step);
}

}  // namespace

void describe_rendezvous(recording::Lineage& lineage) {
  publish(lineage.rendezvous_id, hash_of(environment::rendezvous_id()));
  publish(lineage.job_step, hash_of(name_job_step()));
  publish(lineage.attempt, static_cast<std::uint32_t>(environment::restarts().value_or(-1) + 1));
  const std::int64_t port = environment::number({"MASTER_PORT"}).value_or(0);
  if (port == 0 || port > UINT16_MAX) return;
  fill(lineage.address, environment::get("MASTER_ADDR"));
  publish(lineage.port, static_cast<std::uint32_t>(port));
}

}  // namespace stepwatch::recorder
