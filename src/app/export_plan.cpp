#include "app/export_plan.h"

#include <algorithm>
#include <set>

#include "analysis/comm/collectives.h"
#include "app/destination.h"
#include "import/discover.h"
#include "model/excerpt.h"
#include "model/mark_pairs.h"
#include "output/console.h"

namespace stepwatch::app {
namespace {

/// Ends the second reading of a file, before any damage that ended the first.
struct AllTaken : std::exception {};

/// Viewers drop what lies before zero, so every kind of event counts.
std::optional<Nanos> first_time_in(Profile& profile, bool with_memory) {
  std::optional<Nanos> first;
  const auto see = [&](Nanos time) { first = std::min(time, first.value_or(time)); };
  const auto see_batch = [&](const auto& marks, const auto& launches, const auto& memory) {
    for (const Mark& mark : marks) see(mark.host);
    for (const Launch& launch : launches) see(launch.host.start);
    if (with_memory && !memory.empty()) see(memory.front().time);
  };
  for (const Step& step : profile.steps) see(step.host.start);
  for (const Range& range : profile.ranges) see(range.host.start);
  for (const OpenRange& range : profile.open_ranges) see(range.start);
  for (const DeviceTask& task : profile.tasks) see(task.device.start);
  see_batch(profile.marks, profile.launches, profile.memory);
  profile.read_bulk([&](const Batch& batch) {
    for (const NestedRange& nested : batch.ranges) see(nested.range.host.start);
    see_batch(batch.marks, batch.launches, batch.memory);
  });
  return first;
}

}  // namespace

ExportPlan::ExportPlan(const ExportOptions& options, Warnings& warnings)
    : steps_(Selection::parse(options.filters.steps)),
      load_(reading_options(options.filters, options.target == "perfetto")),
      loader_(discover_run(options.paths, {options.filters.run}, warnings), describe(options.paths),
              load_, warnings),
      loaded_(loader_.load([this](Profile profile, const Capture&, Warnings& about_file) {
        return outline(std::move(profile), about_file);
      })) {
  const std::string where = describe(options.paths);
  check_timeline_may_replace(options.output, loader_.inputs());
  check_windows(captures_of(loaded_), warnings);
  check_one_run(captures_of(loaded_), warnings);
  std::set<StepId> selected;
  for (const auto& [capture, outline] : loaded_)
    selected.insert(outline.steps.begin(), outline.steps.end());
  check_steps(steps_, {selected.begin(), selected.end()}, captures_of(loaded_), where, warnings);
  if (std::ranges::none_of(loaded_, [](const auto& one) { return one.digest.start.has_value(); })) {
    throw nothing_to_show(where);
  }
  std::ranges::stable_sort(loaded_, {}, [](const Loaded<Outline>& one) {
    return std::tuple(one.capture.rank, one.capture.steps, one.capture.time);
  });
}

void ExportPlan::prepare(Profile& profile, Warnings& warnings) const {
  // A start that was never stopped stays among the marks, from which a reader will find it again.
  resolve_pairs(profile, warnings);
  keep_steps(profile, steps_);
}

ExportPlan::Outline ExportPlan::outline(Profile profile, Warnings& warnings) const {
  Outline outline{.collectives = {.origin = profile.origin}};
  prepare(profile, warnings);
  outline.collectives.collectives =
      list_collectives(profile, StepIndex(profile.steps), outline.collectives.kinds);
  for (const Step& step : profile.steps) outline.steps.push_back(step.id);
  if (const auto first = first_time_in(profile, steps_.is_everything())) {
    outline.start = std::clamp(*first + profile.origin.time_base, -kMaxTime, kMaxTime);
  }
  return outline;
}

std::vector<ClockOffset> ExportPlan::align_clocks() {
  std::vector<CollectiveTimes> captures;
  for (auto& [capture, outline] : loaded_) {
    captures.emplace_back(std::move(outline.collectives)).rank = capture.rank.value_or(0);
  }
  return stepwatch::align_clocks(std::move(captures));
}

Nanos ExportPlan::find_start(const std::vector<ClockOffset>& clocks) const {
  const std::map<Rank, Nanos> leads = leads_of(clocks);
  Nanos start = kMaxTime;
  for (const auto& [capture, outline] : loaded_) {
    if (outline.start) start = std::min(start, *outline.start - leads.at(capture.rank.value_or(0)));
  }
  return std::max(start, -kMaxTime);
}

void ExportPlan::for_each_profile(const std::function<void(Profile&, Rank)>& visit) const {
  std::vector<const Source*> sources;
  std::map<const Source*, std::multiset<Rank>> ranks_of;
  std::uintmax_t total_bytes = 0;
  for (const auto& [capture, outline] : loaded_) {
    if (!ranks_of.contains(capture.source)) {
      sources.push_back(capture.source);
      total_bytes += capture.source->size;
    }
    ranks_of[capture.source].insert(capture.rank.value_or(0));
  }
  ProgressBar progress(total_bytes, "Writing");
  const ReadRequest request{.parts = load_.parts,
                            .as_range = load_.as_range,
                            .on_progress = [&](std::uintmax_t bytes) { progress.advance(bytes); }};
  Warnings already_known;
  for (const Source* source : sources) {
    std::multiset<Rank>& ranks = ranks_of[source];
    const auto take = [&](Profile&& profile) {
      const auto expected = profile.origin.rank ? ranks.find(*profile.origin.rank) : ranks.begin();
      if (expected == ranks.end()) return;
      const Rank rank = ranks.extract(expected).value();
      prepare(profile, already_known);
      if (steps_.is_everything() || !profile.steps.empty()) visit(profile, rank);
      if (ranks.empty()) throw AllTaken();
    };
    try {
      read_source(*source, request, take, already_known);
    } catch (const AllTaken&) {
      continue;
    }
    throw Error(source->path, "has changed while it was being exported");
  }
}

std::map<Rank, Nanos> leads_of(const std::vector<ClockOffset>& clocks) {
  std::map<Rank, Nanos> leads;
  for (const ClockOffset& clock : clocks) {
    for (const Rank rank : clock.ranks) leads[rank] = clock.ahead.value_or(0);
  }
  return leads;
}

}  // namespace stepwatch::app
