#include "import/profile_builder.h"

#include <algorithm>
#include <map>
#include <utility>

#include "base/numbers.h"
#include "base/text.h"
#include "model/collective_names.h"

namespace stepwatch {
namespace {

std::optional<StepId> step_named(std::string_view name) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  return name.starts_with(kPrefix) ? parse_digits(name.substr(kPrefix.size())) : std::nullopt;
}

bool is_builtin_range(std::string_view name) {
  if (name.starts_with("aten::")) return false;
  return is_collective_range(name) ||
         starts_with_any(name, {"Optimizer.step#", "Optimizer.zero_grad#", "enumerate(DataLoader)#",
                                "DistributedDataParallel.", "DataParallel.",
                                "FullyShardedDataParallel.", "FSDP::"});
}

}  // namespace

ProfileBuilder::ProfileBuilder(Patterns as_range)
    : default_domain_(profile_.names.intern("default")), as_range_(std::move(as_range)) {}

ThreadIndex ProfileBuilder::add_thread(Thread thread) {
  profile_.threads.push_back(thread);
  return static_cast<ThreadIndex>(profile_.threads.size() - 1);
}

Range ProfileBuilder::make_range(std::string_view name, ThreadIndex thread, Interval host) {
  return {.label = {default_domain_, profile_.names.intern(name), thread}, .host = host};
}

void ProfileBuilder::add_range(const Range& range, const CollectiveId& collective) {
  profile_.ranges.push_back(range);
  if (is_collective_range(profile_.names[range.label.name])) {
    profile_.host_collectives.push_back(
        {range.host, range.label.name, range.label.thread, collective});
  }
}

void ProfileBuilder::add_annotation(std::string_view name, ThreadIndex thread, Interval host,
                                    const CollectiveId& collective) {
  has_annotations_ = true;
  if (const auto step = step_named(name)) {
    profile_.steps.push_back({*step, host, thread});
  } else {
    add_range(make_range(name, thread, host), collective);
  }
}

bool ProfileBuilder::is_chosen(std::string_view name) {
  if (as_range_.empty()) return false;
  constexpr std::size_t kMostRemembered = 1 << 16;
  if (matched_names_.size() == kMostRemembered) {
    matched_names_ = {};
    match_results_.clear();
  }
  const std::size_t index = index_of(matched_names_.intern(name));
  if (index == match_results_.size()) match_results_.push_back(as_range_.found_in(name));
  return match_results_[index];
}

OperatorRole ProfileBuilder::role_of(std::string_view operator_name) {
  return {.step = step_named(operator_name),
          .is_builtin_range = is_builtin_range(operator_name),
          .is_chosen_range = is_chosen(operator_name),
          .is_autograd = operator_name.starts_with("autograd::engine::evaluate_function")};
}

void ProfileBuilder::add_operator(const OperatorRole& role, std::string_view name,
                                  ThreadIndex thread, Interval host) {
  if (role.is_autograd) profile_.threads[thread].is_autograd = true;
  if (role.step) {
    operator_steps_.push_back({*role.step, host, thread});
  } else if (role.is_chosen_range) {
    const Range range = make_range(name, thread, host);
    add_range(range);
    profile_.chosen_names.insert(range.label.name);
  } else if (role.is_builtin_range) {
    operator_ranges_.push_back(make_range(name, thread, host));
  }
}

void ProfileBuilder::add_memory(const MemorySample& sample, std::optional<std::int64_t> in_use,
                                std::optional<std::int64_t> reserved) {
  for (const auto& [bytes, is_heap] : {std::pair(in_use, false), std::pair(reserved, true)}) {
    if (!bytes || *bytes < 0) continue;
    profile_.memory.push_back({.time = sample.time,
                               .action = MemoryEvent::Action::kUsage,
                               .is_heap = is_heap,
                               .domain = sample.domain,
                               .device = sample.device,
                               .bytes = *bytes});
  }
}

Profile ProfileBuilder::finish() {
  std::ranges::stable_sort(profile_.memory, {}, &MemoryEvent::time);
  if (profile_.steps.empty()) {
    profile_.steps = std::move(operator_steps_);
  } else {
    // A table of steps does not say which thread ran them, but the operators do.
    std::map<StepId, std::optional<ThreadIndex>> threads;
    for (const Step& step : operator_steps_) threads.emplace(step.id, step.thread);
    for (Step& step : profile_.steps) {
      if (!step.thread) step.thread = threads[step.id];
    }
  }
  if (!has_annotations_) {
    for (const Range& range : operator_ranges_) add_range(range);
  }
  return std::move(profile_);
}

}  // namespace stepwatch
