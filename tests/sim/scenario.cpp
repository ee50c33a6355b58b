#include "sim/scenario.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>

namespace stepwatch::sim {
namespace {

struct FaultNames {
  std::string_view kind;
  std::string_view text;
};

FaultNames names_of(FaultType type) {
  constexpr auto kNames = std::to_array<FaultNames>({
      {"none", "healthy"},
      {"slow_rank", "slow device"},
      {"slow_rank", "slow host"},
      {"slow_rank", "slow loader"},
      {"slow_stage", "slow stage"},
      {"slow_link", "slow link"},
      {"imbalance", "sequence lengths"},
      {"imbalance", "hot expert"},
      {"stall", "stall"},
      {"periodic", "checkpoint"},
      {"periodic", "evaluation"},
      {"slowdown", "slowdown"},
  });
  return kNames.at(static_cast<std::size_t>(type));
}

double in_milliseconds(Nanos time) { return static_cast<double>(time) / kMillisecond; }

std::string describe_fault(const Fault& fault) {
  constexpr std::size_t kMostListed = 8;
  std::string text(names_of(fault.type).text);
  if (fault.extra_layers > 0)
    text += fmt::format(" {} +{} layers", fault.stage, fault.extra_layers);
  if (fault.factor != 1) text += fmt::format(" x{:.2f}", fault.factor);
  if (fault.delay > 0) text += fmt::format(" +{:.1f} ms", in_milliseconds(fault.delay));
  if (fault.ranks.size() > kMostListed) {
    text += fmt::format(" on {} ranks from {}", fault.ranks.size(), fault.ranks.front());
  } else if (!fault.ranks.empty()) {
    text += fmt::format(" on {}", fmt::join(fault.ranks, ","));
  }
  if (!fault.range.empty()) text += fmt::format(" in {}", fault.range);
  if (fault.first_step > 0) text += fmt::format(" from step {}", fault.first_step);
  if (!fault.steps.empty()) text += fmt::format(" at steps {}", fmt::join(fault.steps, ","));
  if (fault.has_barrier) text += " with barrier";
  return text;
}

std::string describe_gaps(const Scenario& job) {
  std::string text;
  if (!job.metadata.has_groups) text += ", no groups";
  if (!job.metadata.has_bytes) text += ", no bytes";
  if (!job.metadata.has_peers) text += ", no peers";
  if (!job.metadata.has_hosts) text += ", no hosts";
  if (!job.missing.empty()) text += fmt::format(", {} missing", job.missing.size());
  return text;
}

}  // namespace

std::string_view name_of(Layout layout) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"ddp", "fsdp", "tensor", "gpipe", "1f1b", "interleaved", "expert"});
  return kNames.at(static_cast<std::size_t>(layout));
}

std::string_view kind_of(const Fault& fault) { return names_of(fault.type).kind; }

std::string describe(const Scenario& scenario) {
  const Scenario& s = scenario;
  return fmt::format(
      "{}, {} ranks (dp {} pp {} tp {} ep {}), {}x{} layers of {:.2f} ms, {} microbatches, {} "
      "steps, launch {} us, sync every {}{}{}: {}",
      name_of(s.layout), s.ranks(), s.replicas, s.stages, s.tensor, s.experts, s.chunks, s.layers,
      in_milliseconds(s.forward), s.microbatches, s.steps, s.launch / kMicrosecond, s.sync_every,
      s.syncs_at_exchanges ? " and at exchanges" : "", describe_gaps(s), describe_fault(s.fault));
}

}  // namespace stepwatch::sim
