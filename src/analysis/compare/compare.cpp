#include "analysis/compare/compare.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "analysis/compare/change.h"
#include "analysis/findings/judge.h"
#include "base/error.h"
#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

// Names are many, so each must be surer than the one step time.
constexpr double kStepConfidence = 0.95;
constexpr double kNameConfidence = 0.99;

template <class Name>
using SamplesByName = std::map<Name, std::vector<double>>;

constexpr std::array<std::string_view, 4> kParts = {"compute", "exposed_communication",
                                                    "exposed_copies", "idle"};

using ShapedName = std::pair<std::string, std::string>;

bool is_admitted(const NameFilter& filter, const auto& name) { return filter.admits(name); }
bool is_admitted(const NameFilter& filter, const ShapedName& name) {
  return filter.admits(name.first);
}

bool has_operators(const Job& job, std::string OperatorKey::* text) {
  return std::ranges::any_of(job.totals.operators.calls,
                             [&](const auto& call) { return !(call.first.*text).empty(); });
}

/// A step that lacks kernels, or only captures them, would pass for a quick one. Where all do,
/// there is nothing better.
void set_aside_incomplete(const Job& job, StepChoice& choice) {
  const auto is_whole = [&](StepId step) {
    return std::ranges::none_of(job.ranks, [&](const JobRank& rank) {
      const StepFigures* figures = rank.find_step(step);
      return figures != nullptr && (figures->is_incomplete || figures->captures_graph);
    });
  };
  const auto incomplete = std::ranges::stable_partition(choice.regular, is_whole);
  if (incomplete.size() == choice.regular.size()) return;
  choice.stubs.insert(choice.stubs.end(), incomplete.begin(), incomplete.end());
  choice.regular.erase(incomplete.begin(), incomplete.end());
  std::ranges::sort(choice.stubs);
}

/// A run's times in each of its regular steps, as the mean over the ranks that have the step.
class RunSamples {
 public:
  RunSamples(const Job& job, bool with_shapes) {
    StepChoice choice = choose_steps(job, 1);
    set_aside_incomplete(job, choice);
    skipped_steps = choice.skipped();
    steps = std::move(choice.regular);
    for (const StepId id : steps) places_.emplace(id, places_.size());
    if (steps.empty()) places_.emplace(std::nullopt, 0);
    rank_counts_.resize(places_.size());
    for (const JobRank& rank : job.ranks) {
      for (const StepFigures& figures : rank.by_step.steps) {
        if (places_.contains(figures.step)) ++rank_counts_[places_[figures.step]];
      }
    }
    for (const JobRank& rank : job.ranks) {
      for (const StepFigures& figures : rank.by_step.steps) {
        add(step, figures.step, figures.length());
        add(communication, figures.step, figures.times.communication.value_or(0));
        add(wait, figures.step, figures.times.wait.value_or(0));
        add_parts(figures);
      }
      for (const RangeCell& cell : rank.by_step.cells)
        add_range(job.name_table.ranges[cell.row.range], cell);
    }
    keep_sampled_steps_of_modules();
    add_tasks(job, with_shapes);
  }

  bool has_modules() const { return !sampled_.empty(); }

  std::vector<StepId> steps;
  std::vector<StepId> skipped_steps;
  std::vector<double> step;
  std::vector<double> communication;
  std::vector<double> wait;
  SamplesByName<QualifiedName> host;
  SamplesByName<QualifiedName> device;
  SamplesByName<std::string> kernels;
  SamplesByName<ShapedName> operators;
  /// In the order of kParts, and whether every step has them.
  std::array<std::vector<double>, kParts.size()> parts;
  bool has_parts = true;
  // The part of each of those in which the rank was in a collective.
  SamplesByName<QualifiedName> host_communicating;
  SamplesByName<QualifiedName> device_communicating;
  SamplesByName<std::string> kernels_communicating;

 private:
  void add_tasks(const Job& job, bool with_shapes) {
    for (const auto& [key, time] : job.totals.kernels_by_step) {
      if (places_.contains(key.second)) add(kernels[key.first], key.second, time);
    }
    for (const auto& [key, time] : job.totals.operators.by_step) {
      const auto& [call, step_id] = key;
      if (places_.contains(step_id))
        add(operators[{portable_name(call.name), with_shapes ? call.shapes : ""}], step_id, time);
    }
    for (const auto& [key, times] : job.totals.kernels) {
      const auto kernel = kernels.find(std::string(split_hcom(key.first).operation));
      if (key.second == TaskKind::kCommunication && kernel != kernels.end())
        kernels_communicating.insert(*kernel);
    }
  }

  void add_parts(const StepFigures& figures) {
    const Breakdown& times = figures.times;
    has_parts &= times.compute || !places_.contains(figures.step);
    add(parts[0], figures.step, times.compute.value_or(0));
    add(parts[1], figures.step, times.communication.value_or(0) - times.overlap.value_or(0));
    add(parts[2], figures.step, figures.copying);
    add(parts[3], figures.step, times.idle.value_or(0));
  }

  void add_range(const QualifiedName& name, const RangeCell& cell) {
    const StepRangeRow& row = cell.row;
    if (!places_.contains(row.step)) return;
    if (name.domain == kModuleDomain) sampled_.insert(places_.at(row.step));
    add(host[name], row.step, row.times.host.value_or(0));
    const auto busy = row.times.device_busy ? row.times.device_busy : row.times.device;
    if (busy) add(device[name], row.step, *busy);
    add(host_communicating[name], row.step, cell.communicating);
    if (const auto all = row.times.device_busy)
      add(device_communicating[name], row.step, *all - cell.device_work);
    if (cell.stream_waiting > 0) add(device_communicating[name], row.step, cell.stream_waiting);
  }

  void keep_sampled_steps_of_modules() {
    for (auto* by_name : {&host, &device, &host_communicating, &device_communicating}) {
      for (auto& [name, samples] : *by_name) {
        if (name.domain != kModuleDomain) continue;
        const std::vector<double> all = std::exchange(samples, {});
        for (const std::size_t place : sampled_) samples.push_back(all[place]);
      }
    }
  }

  void add(std::vector<double>& samples, std::optional<StepId> id, Nanos time) const {
    samples.resize(places_.size());
    const auto place = places_.find(id);
    if (place == places_.end()) return;
    samples[place->second] += static_cast<double>(time) / std::max(1, rank_counts_[place->second]);
  }

  std::map<std::optional<StepId>, std::size_t> places_;
  std::vector<int> rank_counts_;
  /// The places of the steps in which modules were timed.
  std::set<std::size_t> sampled_;
};

template <class Name>
std::map<Name, Change> changes_of(const SamplesByName<Name>& before,
                                  const SamplesByName<Name>& after, const NameFilter& filter) {
  const auto samples = [](const SamplesByName<Name>& run, const Name& name) {
    const auto found = run.find(name);
    return found != run.end() ? StepSamples(found->second) : std::nullopt;
  };
  std::map<Name, Change> changes;
  for (const auto* run : {&before, &after}) {
    for (const auto& [name, unused] : *run) {
      if (changes.contains(name) || !is_admitted(filter, name)) continue;
      changes[name] = measure_change(samples(before, name), samples(after, name), kNameConfidence);
    }
  }
  return changes;
}

/// Marks the changes that are mostly one of the time in collectives.
template <class Name>
void mark_waiting(std::map<Name, Change>& changes, const SamplesByName<Name>& before,
                  const SamplesByName<Name>& after) {
  for (auto& [name, change] : changes) {
    const auto typical = [&wanted = name](const SamplesByName<Name>& run) {
      const auto found = run.find(wanted);
      return found != run.end() ? trimmed_mean(found->second) : 0;
    };
    change.is_waiting =
        change.status != Change::Status::kUnchanged &&
        (typical(after) - typical(before)) / static_cast<double>(change.difference()) > 0.5;
  }
}

std::vector<PartChange> compare_parts(const RunSamples& before, const RunSamples& after) {
  std::vector<PartChange> changes;
  for (std::size_t i = 0; i < kParts.size(); ++i)
    changes.push_back(
        {kParts.at(i), measure_change(before.parts.at(i), after.parts.at(i), kStepConfidence)});
  return changes;
}

std::vector<OperatorChange> compare_operators(const RunSamples& before, const RunSamples& after,
                                              const NameFilter& filter) {
  std::vector<OperatorChange> changes;
  for (const auto& [name, change] : changes_of(before.operators, after.operators, filter))
    changes.push_back({name.first, name.second, change});
  sort_rows(changes, std::greater{}, [](const auto& one) { return one.device.prominence(); });
  return changes;
}

/// `plain_growth` is that of the mean over every step, the odd ones too.
bool exceeds(const Change& step, double plain_growth, double limit, Warnings& warnings) {
  if (step.fraction().value_or(0) <= limit) {
    if (plain_growth > limit) {
      warnings.add(Problem::kInconclusive,
                   fmt::format("with the outlier steps included, the mean step grew by {:.1f}%",
                               100 * plain_growth));
    }
    return false;
  }
  const bool is_beyond_noise = step.difference() > step.noise.value_or(0);
  if (!step.noise) {
    warnings.add(Problem::kInconclusive, "with fewer than two steps, the noise is unknown");
  } else if (!is_beyond_noise) {
    warnings.add(Problem::kInconclusive,
                 "the step grew by more than the limit, but within the noise; record more steps");
  }
  return is_beyond_noise;
}

}  // namespace

Comparison compare(const Job& before, const Job& after, const NameFilter& filter,
                   std::optional<double> limit, Warnings& warnings) {
  const auto both_have = [&](std::string OperatorKey::* text) {
    return has_operators(before, text) && has_operators(after, text);
  };
  const RunSamples old_run(before, both_have(&OperatorKey::shapes));
  const RunSamples new_run(after, both_have(&OperatorKey::shapes));
  if (old_run.steps.empty() != new_run.steps.empty()) {
    throw Error(fmt::format("{} has no steps, so it cannot be compared with a run that has steps",
                            old_run.steps.empty() ? "BASE" : "NEW"));
  }
  Comparison result{.before = {.run = before.run,
                               .ranks = std::ssize(before.ranks),
                               .steps = old_run.steps,
                               .skipped_steps = old_run.skipped_steps,
                               .verdict = judge(before)},
                    .after = {.run = after.run,
                              .ranks = std::ssize(after.ranks),
                              .steps = new_run.steps,
                              .skipped_steps = new_run.skipped_steps,
                              .verdict = judge(after)},
                    .step = measure_change(old_run.step, new_run.step, kStepConfidence),
                    .limit = limit};
  result.is_regression =
      limit && exceeds(result.step, mean(new_run.step) / mean(old_run.step) - 1, *limit, warnings);

  if (old_run.has_parts && new_run.has_parts) result.parts = compare_parts(old_run, new_run);
  if (both_have(&OperatorKey::name)) result.operators = compare_operators(old_run, new_run, filter);

  auto on_host = changes_of(old_run.host, new_run.host, filter);
  auto on_device = changes_of(old_run.device, new_run.device, filter);
  auto kernels = changes_of(old_run.kernels, new_run.kernels, filter);
  // Otherwise it is the transfers that have changed, and they are a cause.
  if (std::abs(mean(new_run.wait) - mean(old_run.wait)) >
      std::abs(mean(new_run.communication) - mean(old_run.communication)) / 2) {
    mark_waiting(on_host, old_run.host_communicating, new_run.host_communicating);
    mark_waiting(on_device, old_run.device_communicating, new_run.device_communicating);
    mark_waiting(kernels, old_run.kernels_communicating, new_run.kernels_communicating);
  }
  for (const auto& [name, change] : on_host) {
    if (name.domain == kModuleDomain && !(old_run.has_modules() && new_run.has_modules())) continue;
    const auto device = on_device.find(name);
    result.ranges.push_back(
        {name, change, device != on_device.end() ? std::optional(device->second) : std::nullopt});
  }
  for (const auto& [name, change] : kernels) result.kernels.push_back({name, change});
  sort_rows(result.ranges, std::greater{}, [](const RangeChange& range) {
    return std::max(range.host.prominence(), range.device.value_or(Change{}).prominence());
  });
  sort_rows(result.kernels, std::greater{},
            [](const KernelChange& kernel) { return kernel.device.prominence(); });
  return result;
}

}  // namespace stepwatch
