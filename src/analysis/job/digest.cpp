#include "analysis/job/digest.h"

#include <fmt/format.h>

#include <algorithm>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "analysis/comm/collectives.h"
#include "analysis/memory/memory_curves.h"
#include "analysis/memory/memory_levels.h"
#include "analysis/ranges/device_time.h"
#include "analysis/ranges/range_tally.h"
#include "analysis/steps/breakdown.h"
#include "model/collective_names.h"
#include "model/mark_pairs.h"
#include "model/nesting.h"
#include "model/step_index.h"

namespace stepwatch {
namespace {

/// Moves over the entries that `totals` lacks, and adds the others with `add`.
template <class Map, class Add>
void merge_maps(Map& totals, Map& parts, Add add) {
  totals.merge(parts);
  for (const auto& [key, part] : parts) add(totals[key], part);
}

/// A number comes again after a rollback, or in a loop that counts each epoch from 0. It goes to
/// the last step that finished, and what the others held then lies outside every step.
void keep_latest_of_each_step(std::vector<Step>& steps, Warnings& warnings) {
  std::ranges::stable_sort(steps, {}, [](const Step& step) {
    return std::tuple(step.id, !step.is_finished, -step.host.start);
  });
  for (std::size_t i = 1; i < steps.size(); ++i) {
    if (steps[i].id == steps[i - 1].id && steps[i].is_finished) {
      warnings.add(Problem::kRepeatedStep, fmt::format("step {}", steps[i].id));
    }
  }
  steps.erase(std::ranges::unique(steps, {}, &Step::id).begin(), steps.end());
}

class Digester {
 public:
  Digester(Profile profile, const DigestOptions& options, Warnings& warnings)
      : profile_(std::move(profile)),
        steps_(profile_.steps),
        selection_(&options.steps),
        with_kernels_by_step_(options.with_kernels_by_step),
        warnings_(&warnings) {}

  Digest run() {
    add_steps();
    add_marks();
    add_ranges_and_bulk();
    add_open_ranges();
    add_tasks();
    add_launches();
    std::ranges::copy_if(profile_.recoveries, std::back_inserter(digest_.timeline.recoveries),
                         [&](const Recovery& one) { return selection_->contains(one.step); });
    if (with_kernels_by_step_) add_kernels_by_step();
    return std::move(digest_);
  }

 private:
  bool is_selected(Nanos time) const {
    return selection_->is_everything() || selection_->contains(steps_.id_at(time));
  }

  QualifiedName name_of(const Label& label) const {
    return {std::string(profile_.names[label.domain]), std::string(profile_.names[label.name])};
  }

  void add_steps() {
    RankSteps& timeline = digest_.timeline;
    timeline.collectives = list_collectives(profile_, steps_, digest_.name_table.collectives);
    std::erase_if(timeline.collectives, [&](const Collective& collective) {
      return collective.step ? !selection_->contains(collective.step) : !profile_.steps.empty();
    });
    timeline.steps = break_down(profile_, steps_, timeline.collectives);
    std::erase_if(timeline.steps,
                  [&](const StepFigures& one) { return !selection_->contains(one.step); });
  }

  /// Moves pairs of marks to the ranges, and counts the other marks.
  void add_marks() {
    for (const OpenRange& range : resolve_pairs(profile_, *warnings_))
      profile_.open_ranges.push_back(range);
    for (const Mark& mark : std::exchange(profile_.marks, {})) {
      if (!is_selected(mark.host)) continue;
      ++digest_.totals.marks[name_of(mark.label)];
      const std::string_view name = profile_.names[mark.label.name];
      if (is_pair_half(name)) warnings_->add(Problem::kUnmatchedMark, name);
    }
  }

  void add_ranges_and_bulk() {
    RangeTally tally(steps_, *selection_, digest_.timeline.collectives);
    add_held_ranges(tally);
    std::map<std::pair<NameId, NameId>, std::int64_t> marks;
    MemoryCurves curves;
    MemoryLevels memory(profile_, *selection_,
                        [&](const MemoryEvent& level) { curves.add(level); });
    profile_.read_bulk([&](const Batch& batch) {
      tally.add(batch.ranges);
      memory.add(batch.memory);
      for (const Launch& launch : batch.launches) add_launch(launch);
      for (const Mark& mark : batch.marks) {
        if (is_selected(mark.host)) ++marks[{mark.label.domain, mark.label.name}];
      }
    });
    for (const auto& [name, count] : marks) {
      digest_.totals.marks[name_of({name.first, name.second})] += count;
    }
    digest_.timeline.memory = curves.finish(profile_, memory.finish());
    digest_.timeline.cells = tally.take_cells();
    for (const auto& [inner, outer, time] : tally.nesting()) {
      digest_.totals.nesting[{name_of(inner), name_of(outer)}] = time;
    }
    for (auto& [label, times] : tally.take_totals()) {
      digest_.name_table.ranges.push_back(name_of(label));
      digest_.totals.ranges.emplace(name_of(label), std::move(times));
    }
  }

  void add_held_ranges(RangeTally& tally) {
    const Nesting nesting = nest(profile_.ranges);
    const std::vector<Nanos> self = self_times(profile_.ranges, nesting);
    LaunchedTasks tasks(profile_, steps_);
    const LaunchTimes launches(profile_, steps_);
    std::optional<LaunchedTasks> work;
    if (std::ranges::count(profile_.tasks, TaskKind::kCommunication, &DeviceTask::kind) > 0) {
      work.emplace(profile_, steps_, TaskKind::kCommunication);
    }
    for (const std::uint32_t i : nesting.order) {
      const Range& range = profile_.ranges[i];
      const auto all = tasks.launched_in(range.label.thread, range.host);
      const auto own = work ? work->launched_in(range.label.thread, range.host) : all;
      NestedRange nested{range, self[i], launches.time_in(range.label.thread, range.host)};
      if (nesting.parent[i] != Nesting::kNoParent)
        nested.parent = profile_.ranges[nesting.parent[i]].label;
      tally.add(nested, all, own.value_or(DeviceTime{}).busy);
    }
  }

  void add_kernels_by_step() {
    std::map<std::pair<NameId, std::optional<StepId>>, std::optional<Nanos>> totals;
    for (const DeviceTask& task : profile_.tasks) {
      const auto step = step_of(task, profile_, steps_);
      if (selection_->contains(step)) add_known(totals[{task.name, step}], task.device.length());
    }
    for (const auto& [key, time] : totals) {
      const std::string name(split_hcom(profile_.names[key.first]).operation);
      Nanos& total = digest_.totals.kernels_by_step[{name, key.second}];
      total = saturating_add(total, time.value_or(0));
    }
  }

  void add_open_ranges() {
    for (const OpenRange& range : profile_.open_ranges) {
      if (!is_selected(range.start)) continue;
      digest_.timeline.open_ranges.push_back({profile_.threads[range.label.thread].id,
                                              steps_.id_at(range.start), name_of(range.label)});
    }
  }

  void add_tasks() {
    std::map<std::pair<NameId, TaskKind>, Distribution> kernels;
    std::int64_t without_launch = 0;
    for (const DeviceTask& task : profile_.tasks) {
      without_launch += task.launch == kNoLaunch ? 1 : 0;
      if (selection_->contains(step_of(task, profile_, steps_))) {
        kernels[{task.name, task.kind}].add(task.device.length());
      }
    }
    warnings_->add(Problem::kTaskWithoutLaunch, {}, without_launch);
    for (auto& [key, times] : kernels) {
      digest_.totals.kernels[{std::string(profile_.names[key.first]), key.second}] =
          std::move(times);
    }
  }

  void add_launch(const Launch& launch) {
    if (!launch.name || !is_selected(launch.host.start)) return;
    launches_[*launch.name].add(launch.host.length());
    if (launch.details != kNoDetails)
      launch_shapes_[{*launch.name, launch.details}].add(launch.host.length());
  }

  void add_launches() {
    for (const Launch& launch : profile_.launches) add_launch(launch);
    NameTotals& totals = digest_.totals;
    for (auto& [name, times] : launches_) {
      totals.launches.emplace(profile_.names[name], std::move(times).finish());
    }
    for (auto& [key, times] : launch_shapes_) {
      const auto& [op_type, task_type, blocks, tensors] = profile_.launch_details[key.second];
      totals
          .launch_shapes[{std::string(profile_.names[key.first]), op_type, task_type, blocks,
                          tensors}]
          .merge(std::move(times).finish());
    }
  }

  Profile profile_;
  StepIndex steps_;
  const Selection* selection_;
  bool with_kernels_by_step_;
  Warnings* warnings_;
  Digest digest_;
  std::unordered_map<NameId, DistributionBuilder> launches_;
  std::map<std::pair<NameId, DetailsIndex>, DistributionBuilder> launch_shapes_;
};

}  // namespace

void NameTotals::attribute_to(Rank rank) {
  const auto attribute = [rank](Distribution& times) { times.attribute_to(rank); };
  for (auto& [name, times] : ranges)
    for_each_value(times, [&](std::string_view, Distribution& one) { attribute(one); });
  for (auto& [name, times] : kernels) attribute(times);
  for (auto& [name, times] : launches) attribute(times);
  for (auto& [shape, times] : launch_shapes) attribute(times);
}

void NameTotals::merge(NameTotals other) {
  merge_maps(ranges, other.ranges, merge_row<RangeTimes<Distribution>>);
  merge_maps(nesting, other.nesting, merge::Sum());
  merge_maps(marks, other.marks, merge::Sum());
  merge_maps(kernels, other.kernels, merge::Sum());
  merge_maps(launches, other.launches, merge::Sum());
  merge_maps(launch_shapes, other.launch_shapes, merge::Sum());
  merge_maps(kernels_by_step, other.kernels_by_step, merge::Sum());
}

Digest make_digest(Profile profile, const DigestOptions& options, Warnings& warnings) {
  keep_latest_of_each_step(profile.steps, warnings);
  return Digester(std::move(profile), options, warnings).run();
}

}  // namespace stepwatch
