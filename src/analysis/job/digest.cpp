#include "analysis/job/digest.h"

#include <fmt/format.h>

#include <algorithm>
#include <cassert>
#include <set>
#include <tuple>
#include <unordered_map>
#include <utility>

#include "analysis/comm/collectives.h"
#include "analysis/comm/dependencies.h"
#include "analysis/comm/lockstep.h"
#include "analysis/idle/idle_tally.h"
#include "analysis/idle/input_waits.h"
#include "analysis/memory/memory_curves.h"
#include "analysis/memory/memory_levels.h"
#include "analysis/ranges/device_time.h"
#include "analysis/ranges/name_folder.h"
#include "analysis/ranges/range_tally.h"
#include "analysis/steps/breakdown.h"
#include "analysis/steps/gaps.h"
#include "base/parallel.h"
#include "base/sort_rows.h"
#include "model/collective_names.h"
#include "model/mark_pairs.h"
#include "model/step_filter.h"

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
void keep_latest_of_each_step(Profile& profile, Warnings& warnings) {
  std::vector<Step>& steps = profile.steps;
  if (std::ranges::adjacent_find(steps, std::greater_equal(), &Step::id) == steps.end()) return;
  sort_rows(steps, {}, [](const Step& step) {
    return std::tuple(step.id, !step.is_finished, -step.host.start);
  });
  for (std::size_t i = 1; i < steps.size(); ++i) {
    if (steps[i].id == steps[i - 1].id && steps[i].is_finished && profile.owns(steps[i].id)) {
      warnings.add(Problem::kRepeatedStep, fmt::format("step {}", steps[i].id));
    }
  }
  steps.erase(std::ranges::unique(steps, {}, &Step::id).begin(), steps.end());
}

/// The last are so by time, since a loop may count each epoch from 0.
Selection select_steps(std::span<const Step> steps, const DigestOptions& options) {
  if (options.last_steps == 0) return options.steps;
  std::vector<std::pair<Nanos, StepId>> latest;
  for (const Step& step : steps) {
    if (step.is_finished) latest.emplace_back(-step.host.start, step.id);
  }
  std::ranges::sort(latest);
  latest.resize(std::min(latest.size(), options.last_steps));
  std::vector<StepId> ids;
  for (const auto& [time, id] : latest) ids.push_back(id);
  return Selection::of(std::move(ids));
}

std::vector<Step> own_steps_of(const Profile& profile) {
  std::vector<Step> steps;
  std::ranges::copy_if(profile.steps, std::back_inserter(steps),
                       [&](const Step& step) { return profile.owns(step.id); });
  return steps;
}

class Digester final : public EventSink {
 public:
  Digester(const Profile& profile, const DigestOptions& options, Warnings& warnings,
           ResultSink<Digest> on_digest)
      : profile_(&profile),
        filter_(own_steps_of(profile), select_steps(profile.steps, options)),
        with_neighbours_(profile.steps),
        with_kernels_by_step_(options.with_kernels_by_step),
        warnings_(&warnings),
        on_digest_(std::move(on_digest)),
        memory_(profile, filter_, [this](const MemoryEvent& level) { curves_.add(level); }) {
    if (profile.tasks.empty()) {
      follow_steps();
    } else {
      side_by_side([&] { follow_steps(); }, [&] { tally_tasks(); });
    }
    warnings.add(Problem::kTaskWithoutLaunch, {},
                 std::ranges::count(profile.tasks, kNoLaunch, &DeviceTask::launch));
    if (profile.tasks.empty() && !profile.has_only_sums)
      input_waits_.emplace(profile, filter_.steps());
    for (const OpenRange& range : profile.open_ranges) {
      add_open_range(range.label, profile.names[range.label.name], range.start);
    }
    std::ranges::copy_if(profile.recoveries, std::back_inserter(digest_.by_step.recoveries),
                         [&](const Recovery& one) { return counts(one.step); });
  }

  void add(Batch& batch) override {
    folder_.fold(batch, filter_);
    if (profile_->tasks.empty()) {
      add_events(batch);
      add_idle(batch);
    } else {
      side_by_side([&] { add_events(batch); }, [&] { add_idle(batch); });
    }
  }

  void finish() override {
    for (const auto& [name, count] : marks_) {
      digest_.totals.marks[name_of({name.first, name.second})] += count;
    }
    digest_.by_step.memory = curves_.finish(*profile_, memory_.finish());
    if (gaps_) {
      digest_.by_step.gaps = gaps_->finish();
      digest_.by_step.held = gaps_->held();
    }
    finish_input_waits();
    digest_.by_step.collectives = keep_collectives(std::move(collectives_), profile_->origin);
    for (std::uint32_t place = 0; DeclaredGroup& group : list_groups(*profile_))
      digest_.totals.groups.try_emplace(std::move(group), 0, place++);
    for (IdlePlace& place : digest_.name_table.idle_places)
      place.range = folder_.shown(place.range);
    folder_.warn(*warnings_);
    if (!profile_->processes.empty())
      digest_.standing = find_standing(0, principal_of(profile_->processes));
    finish_ranges();
    finish_launches();
    on_digest_(std::move(digest_));
  }

 private:
  bool counts(std::optional<StepId> step) const {
    return filter_.selection().contains(step) && (!step || profile_->owns(*step));
  }

  QualifiedName name_of(const Label& label) const {
    return {std::string(profile_->names[label.domain]), folder_.shown(profile_->names[label.name])};
  }

  // A large trace spends a third of its time here. So the two calls of each `side_by_side` share
  // only what they read.

  void follow_steps() {
    tally_ = std::make_unique<RangeTally>(filter_.steps(), filter_.selection(), add_collectives());
    add_steps();
    if (!collectives_.empty()) gaps_.emplace(*profile_, digest_.by_step.steps);
  }

  void tally_tasks() {
    add_kernels();
    if (with_kernels_by_step_) add_kernels_by_step();
    digest_.totals.operators = tally_operators(*profile_, filter_, with_kernels_by_step_);
    launched_.emplace(*profile_, filter_.steps());
    if (std::ranges::count(profile_->tasks, TaskKind::kCommunication, &DeviceTask::kind) > 0)
      launched_work_.emplace(*profile_, filter_.steps(), TaskKind::kCommunication);
  }

  void add_events(const Batch& batch) {
    add_ranges(batch);
    if (gaps_) gaps_->explain(batch.ranges);
    memory_.add(batch.memory);
    for (const Launch& launch : batch.launches) add_launch(launch);
    for (const Mark& mark : batch.marks) add_mark(mark);
  }

  Communicating add_collectives() {
    collectives_ = list_collectives(*profile_, with_neighbours_, digest_.name_table.collectives);
    find_dependencies(*profile_, digest_.name_table.collectives, collectives_);
    count_kernels_before_messages(*profile_, with_neighbours_, digest_.name_table.collectives,
                                  collectives_);
    std::erase_if(collectives_, [&](const Collective& collective) {
      return collective.step ? !counts(collective.step) : !profile_->steps.empty();
    });
    return {*profile_, collectives_, digest_.name_table.collectives};
  }

  void add_steps() {
    RankSteps& by_step = digest_.by_step;
    by_step.steps =
        break_down(*profile_, with_neighbours_, collectives_, digest_.name_table.collectives);
    std::erase_if(by_step.steps, [&](const StepFigures& one) { return !counts(one.step); });
    for (const Step& step : profile_->steps) {
      if (step.is_finished && step.vitals != Vitals{} && counts(step.id))
        by_step.vitals.push_back({step.id, step.vitals});
    }
    std::set<std::optional<StepId>> incomplete;
    for (const StepFigures& figures : by_step.steps) {
      if (figures.is_host_only()) warnings_->add(Problem::kHostOnly, {}, figures.collectives);
      if (figures.is_incomplete) incomplete.insert(figures.step);
    }
    for (const LostLaunch& lost : profile_->lost_launches) {
      const LaunchSite& launch = lost.site;
      if (filter_.includes(launch.time)) warnings_->add(Problem::kLostTasks);
      if (incomplete.contains(filter_.steps().id_at(launch.time))) losses_.push_back(launch.time);
    }
    std::ranges::sort(losses_);
  }

  void add_idle(const Batch& batch) {
    RankSteps& by_step = digest_.by_step;
    if (input_waits_) return input_waits_->add(batch.ranges);
    if (!std::exchange(is_first_batch_, false)) return;
    by_step.idleness = explain_idle(*profile_, batch, filter_.steps(), by_step.steps, collectives_,
                                    digest_.name_table.idle_places);
  }

  void finish_input_waits() {
    if (!input_waits_ || input_waits_->empty()) return;
    RankSteps& by_step = digest_.by_step;
    by_step.idleness =
        std::move(*input_waits_)
            .finish(by_step.steps, tally_->communicating(), digest_.name_table.idle_places);
  }

  void add_mark(const Mark& mark) {
    if (!filter_.includes(mark.host)) return;
    ++marks_[{mark.label.domain, mark.label.name}];
    const std::string_view name = profile_->names[mark.label.name];
    if (!is_pair_half(name)) return;
    warnings_->add(Problem::kUnmatchedMark, name);
    if (opens_pair(name)) add_open_range(mark.label, name_of_pair(name), mark.host);
  }

  void add_ranges(const Batch& batch) {
    assert(batch.nesting.size() == batch.ranges.size());
    if (!launched_) return tally_->add(batch.ranges, batch.nesting);
    for (std::size_t i = 0; i < batch.ranges.size(); ++i) {
      const Range& range = batch.ranges[i];
      const auto loss = std::ranges::lower_bound(losses_, range.host.start);
      if (loss != losses_.end() && *loss < range.host.end) {
        tally_->add(range, batch.nesting[i], std::nullopt, 0);
        continue;
      }
      const auto all = launched_->launched_in(range.label.thread, range.host);
      const auto work =
          launched_work_ ? launched_work_->launched_in(range.label.thread, range.host) : all;
      tally_->add(range, batch.nesting[i], all, work.value_or(DeviceTime{}).busy);
    }
  }

  void finish_ranges() {
    digest_.by_step.cells = RangeCells(tally_->take_cells());
    for (const auto& [inner, outer, time] : tally_->nesting()) {
      merge::Sum()(digest_.totals.nesting[{name_of(inner), name_of(outer)}], time);
    }
    for (auto& [label, times] : tally_->take_totals()) {
      digest_.name_table.ranges.push_back(name_of(label));
      merge_row(digest_.totals.ranges[name_of(label)], times);
    }
  }

  void add_kernels_by_step() {
    std::map<std::pair<NameId, std::optional<StepId>>, std::optional<Nanos>> totals;
    for (const DeviceTask& task : profile_->tasks) {
      const auto step = step_of(task, *profile_, filter_.steps());
      if (filter_.selection().contains(step))
        add_known(totals[{task.name, step}], task.device.length());
    }
    for (const auto& [key, time] : totals) {
      const std::string name(split_hcom(profile_->names[key.first]).operation);
      Nanos& total = digest_.totals.kernels_by_step[{name, key.second}];
      total = saturating_add(total, time.value_or(0));
    }
  }

  void add_open_range(const Label& label, std::string_view name, Nanos start) {
    if (!filter_.includes(start)) return;
    digest_.by_step.open_ranges.push_back(
        {profile_->threads[label.thread].id,
         filter_.steps().id_at(start),
         {std::string(profile_->names[label.domain]), std::string(name)}});
  }

  void add_kernels() {
    std::map<std::pair<NameId, TaskKind>, Distribution> kernels;
    for (const DeviceTask& task : profile_->tasks) {
      if (filter_.selection().contains(step_of(task, *profile_, filter_.steps()))) {
        kernels[{task.name, task.kind}].add(task.device.length());
      }
    }
    for (auto& [key, times] : kernels) {
      digest_.totals.kernels[{std::string(profile_->names[key.first]), key.second}] =
          std::move(times);
    }
  }

  void add_launch(const Launch& launch) {
    if (!launch.name || !filter_.includes(launch.host.start)) return;
    launches_[*launch.name].add(launch.host.length());
    if (launch.details != kNoDetails)
      launch_shapes_[{*launch.name, launch.details}].add(launch.host.length());
  }

  void finish_launches() {
    NameTotals& totals = digest_.totals;
    for (auto& [name, times] : launches_) {
      totals.launches.emplace(profile_->names[name], std::move(times).finish());
    }
    for (auto& [key, times] : launch_shapes_) {
      const auto& [op_type, task_type, blocks, tensors] = profile_->launch_details[key.second];
      totals
          .launch_shapes[{std::string(profile_->names[key.first]), op_type, task_type, blocks,
                          tensors}]
          .merge(std::move(times).finish());
    }
  }

  const Profile* profile_;
  StepFilter filter_;
  StepIndex with_neighbours_;
  bool with_kernels_by_step_;
  Warnings* warnings_;
  ResultSink<Digest> on_digest_;
  Digest digest_;
  std::vector<Collective> collectives_;
  NameFolder folder_{profile_->names};
  std::unique_ptr<RangeTally> tally_;
  /// Empty without tasks. The second leaves communication out, and is empty where there is none.
  std::optional<LaunchedTasks> launched_;
  std::optional<LaunchedTasks> launched_work_;
  /// The lost launches of incomplete steps. A range around one has no device time.
  std::vector<Nanos> losses_;
  std::optional<Gaps> gaps_;
  std::optional<InputWaits> input_waits_;
  bool is_first_batch_ = true;
  MemoryCurves curves_;
  MemoryLevels memory_;
  std::map<std::pair<NameId, NameId>, std::int64_t> marks_;
  std::unordered_map<NameId, DistributionBuilder> launches_;
  std::map<std::pair<NameId, DetailsIndex>, DistributionBuilder> launch_shapes_;
};

}  // namespace

void NameTotals::attribute_to(Rank rank) {
  const auto attribute = [rank](Distribution& times) { times.attribute_to(rank); };
  for (auto& [name, times] : ranges)
    for_each_value(times, [&](std::string_view, Distribution& one) { attribute(one); });
  for (auto& [group, mention] : groups) mention.first = rank;
  for (auto& [name, times] : kernels) attribute(times);
  for (auto& [key, times] : operators.calls) attribute(times);
  for (auto& [name, times] : launches) attribute(times);
  for (auto& [shape, times] : launch_shapes) attribute(times);
}

void NameTotals::merge(NameTotals other) {
  merge_maps(ranges, other.ranges, merge_row<RangeTimes<Distribution>>);
  merge_maps(groups, other.groups,
             [](FirstMention& first, FirstMention another) { first = std::min(first, another); });
  merge_maps(nesting, other.nesting, merge::Sum());
  merge_maps(marks, other.marks, merge::Sum());
  merge_maps(kernels, other.kernels, merge::Sum());
  merge_maps(launches, other.launches, merge::Sum());
  merge_maps(launch_shapes, other.launch_shapes, merge::Sum());
  merge_maps(kernels_by_step, other.kernels_by_step, merge::Sum());
  merge_maps(operators.calls, other.operators.calls, merge::Sum());
  merge_maps(operators.by_step, other.operators.by_step, merge::Sum());
}

std::unique_ptr<EventSink> make_digest(Profile& profile, const DigestOptions& options,
                                       Warnings& warnings, ResultSink<Digest> on_digest) {
  keep_latest_of_each_step(profile, warnings);
  return std::make_unique<Digester>(profile, options, warnings, std::move(on_digest));
}

}  // namespace stepwatch
