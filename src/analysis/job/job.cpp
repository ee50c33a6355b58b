#include "analysis/job/job.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/interruption.h"
#include "base/parallel.h"
#include "base/sort_rows.h"
#include "table/statistics.h"

namespace stepwatch {
namespace {

constexpr double kWarmUpAbove = 1.5;
constexpr double kStubBelow = 0.2;
/// Beyond this many steps it is warm-up only if every rank has more to do. Else one is slow.
constexpr std::size_t kWarmUpOfOneRank = 2;

struct StepLengths {
  std::vector<StepId> ids;
  /// The median over ranks.
  std::vector<double> lengths;
  /// The least that any rank spent outside communication.
  std::vector<double> least_work;
};

StepLengths measure_steps(const Job& job, std::size_t least_ranks) {
  std::map<StepId, std::vector<const StepFigures*>> by_step;
  for (const JobRank& rank : job.ranks) {
    for (const StepFigures& figures : rank.by_step.steps) {
      if (const auto step = figures.step) by_step[*step].push_back(&figures);
    }
  }
  StepLengths result;
  for (const auto& [id, of_ranks] : by_step) {
    if (of_ranks.size() < least_ranks) continue;
    std::vector<double> lengths;
    Nanos least_work = kMaxTime;
    for (const StepFigures* figures : of_ranks) {
      lengths.push_back(static_cast<double>(figures->length()));
      least_work = std::min(least_work, figures->length() - figures->communication_on_any);
    }
    result.ids.push_back(id);
    result.lengths.push_back(median(std::move(lengths)));
    result.least_work.push_back(static_cast<double>(least_work));
  }
  return result;
}

/// Windows share what is outside every step.
void sort_by_step(RankSteps& by_step) {
  combine(by_step.steps, &StepFigures::step, merge_row<StepFigures>);
  sort_rows(by_step.vitals, {}, &StepVitals::step);
  std::ranges::sort(by_step.gaps);
  std::vector<Lull>& lulls = by_step.idleness.lulls;
  if (!std::ranges::is_sorted(lulls, {}, &Lull::time)) sort_rows(lulls, {}, &Lull::time);
}

void index_cells(JobRank& rank, std::span<const RangeCell> cells) {
  rank.cells_of_steps.reserve(rank.by_step.steps.size());
  std::uint32_t next = 0;
  for (const StepFigures& figures : rank.by_step.steps) {
    while (next < cells.size() && cells[next].row.step < figures.step) ++next;
    const std::uint32_t first = next;
    while (next < cells.size() && cells[next].row.step == figures.step) ++next;
    rank.cells_of_steps.emplace_back(first, next - first);
  }
}

/// In the order in which the ranks declare them.
std::vector<DeclaredGroup> take_groups(NameTotals& totals) {
  std::vector<std::pair<NameTotals::FirstMention, DeclaredGroup>> mentions;
  while (!totals.groups.empty()) {
    auto entry = totals.groups.extract(totals.groups.begin());
    mentions.emplace_back(entry.mapped(), std::move(entry.key()));
  }
  sort_rows(mentions, {}, [](const auto& mention) { return mention.first; });
  std::vector<DeclaredGroup> groups;
  for (auto& [place, group] : mentions) groups.push_back(std::move(group));
  return groups;
}

/// For each of `local`, its place in `all`, to which it is added if it is new.
template <class Name>
std::vector<std::uint32_t> translate(const std::vector<Name>& local, std::vector<Name>& all,
                                     std::map<Name, std::uint32_t>& places) {
  std::vector<std::uint32_t> translated;
  for (const Name& name : local) {
    const auto [place, is_new] = places.try_emplace(name, all.size());
    if (is_new) all.push_back(name);
    translated.push_back(place->second);
  }
  return translated;
}

template <class Item>
void move_to_end(std::vector<Item>& from, std::vector<Item>& to) {
  if (to.empty()) return to.swap(from);
  to.insert(to.end(), std::make_move_iterator(from.begin()), std::make_move_iterator(from.end()));
}

/// Their figures cover any stretch of time, and would spoil a rank's means per step.
void set_apart_captures_without_steps(std::vector<CaptureDigest>& windows, Warnings& warnings) {
  const auto is_whole = [](const CaptureDigest& window) {
    return !window.by_step.steps.empty() && !window.by_step.steps.front().step;
  };
  std::set<Rank> with_steps;
  for (const CaptureDigest& window : windows) {
    if (!is_whole(window) && !window.by_step.steps.empty()) with_steps.insert(window.rank);
  }
  for (CaptureDigest& window : windows) {
    if (with_steps.empty() || !is_whole(window)) continue;
    warnings.add(Problem::kWithoutSteps, window.source);
    if (!with_steps.contains(window.rank)) continue;
    window.by_step.steps.clear();
    window.by_step.collectives = {};
    window.by_step.idleness = {};
  }
}

/// The place in the job's table of each name in a window's own.
struct Translation {
  std::vector<std::uint32_t> ranges;
  std::vector<std::uint32_t> kinds;
  std::vector<std::uint32_t> idle_places;
};

/// Moves the names of all windows into the job's table.
std::vector<Translation> join_names(std::span<CaptureDigest> windows, Job& job) {
  NameTable& all = job.name_table;
  std::map<QualifiedName, std::uint32_t> ranges;
  std::map<CollectiveKind, std::uint32_t> kinds;
  std::map<IdlePlace, std::uint32_t> idle_places;
  for (const auto& [name, times] : job.totals.ranges) translate({name}, all.ranges, ranges);
  std::vector<Translation> translations;
  for (CaptureDigest& window : windows) {
    check_interruption();
    const NameTable own = std::move(window.name_table);
    translations.push_back({translate(own.ranges, all.ranges, ranges),
                            translate(own.collectives, all.collectives, kinds),
                            translate(own.idle_places, all.idle_places, idle_places)});
  }
  if (all.ranges.size() != job.totals.ranges.size())
    throw Error("a digest lacks the totals of its ranges");
  return translations;
}

/// Puts the windows of one rank together.
class RankAssembler {
 public:
  void add(CaptureDigest window, const Translation& names) {
    RankSteps& part = window.by_step;
    std::vector<RangeCell> cells = std::move(part.cells).unpacked();
    std::vector<Collective> collectives = std::move(part.collectives).unpacked();
    for (IdleCell& cell : part.idleness.cells) cell.place = names.idle_places[cell.place];
    for (RangeCell& cell : cells) cell.row.range = names.ranges[cell.row.range];
    for (Collective& collective : collectives) collective.kind = names.kinds[collective.kind];

    if (rank_.sources.empty()) rank_ = {.rank = window.rank, .origin = std::move(window.origin)};
    if (rank_.sources.empty() || rank_.sources.back() != window.source)
      rank_.sources.push_back(std::move(window.source));
    RankSteps& all = rank_.by_step;
    move_to_end(cells, cells_);
    move_to_end(collectives, collectives_);
    move_to_end(part.steps, all.steps);
    move_to_end(part.vitals, all.vitals);
    move_to_end(part.open_ranges, all.open_ranges);
    move_to_end(part.recoveries, all.recoveries);
    move_to_end(part.memory, all.memory);
    move_to_end(part.gaps, all.gaps);
    move_to_end(part.idleness.cells, all.idleness.cells);
    move_to_end(part.idleness.lulls, all.idleness.lulls);
    all.held = saturating_add(all.held, part.held);
  }

  JobRank finish(const std::shared_ptr<SpillFile>& disk) && {
    sort_by_step(rank_.by_step);
    put_in_order(cells_);
    index_cells(rank_, cells_);
    rank_.by_step.cells = RangeCells(std::move(cells_));
    rank_.by_step.collectives = Collectives(std::move(collectives_));
    rank_.by_step.spill(disk);
    return std::move(rank_);
  }

 private:
  JobRank rank_;
  std::vector<RangeCell> cells_;
  std::vector<Collective> collectives_;
};

}  // namespace

const StepFigures* JobRank::find_step(std::optional<StepId> step) const {
  // Steps mostly have no gaps, and a search through a large job misses the cache at every turn.
  if (step && !by_step.steps.empty()) {
    const std::size_t place = static_cast<std::size_t>(*step) -
                              static_cast<std::size_t>(by_step.steps.front().step.value_or(0));
    if (place < by_step.steps.size() && by_step.steps[place].step == step)
      return &by_step.steps[place];
  }
  const auto found = std::ranges::lower_bound(by_step.steps, step, {}, &StepFigures::step);
  return found != by_step.steps.end() && found->step == step ? &*found : nullptr;
}

Vitals JobRank::vitals_of(std::optional<StepId> step) const {
  const auto found = std::ranges::lower_bound(by_step.vitals, step, {}, &StepVitals::step);
  return found != by_step.vitals.end() && found->step == step ? found->vitals : Vitals{};
}

std::span<const Lull> JobRank::lulls_in(const StepFigures& step) const {
  const std::vector<Lull>& all = by_step.idleness.lulls;
  // Several captures without steps are taken as one.
  if (!step.step) return all;
  const auto from = [&](Nanos time) {
    return std::ranges::lower_bound(all, time, {}, &Lull::time);
  };
  return {from(step.window_start), from(saturating_add(step.window_start, step.length()))};
}

RangeCells::Span JobRank::cells_in(std::optional<StepId> step) const {
  if (const StepFigures* figures = find_step(step)) {
    const auto [first, count] = cells_of_steps[figures - by_step.steps.data()];
    return by_step.cells.span(first, count);
  }
  return std::ranges::equal_range(by_step.cells, step, {},
                                  [](const RangeCell& cell) { return cell.row.step; });
}

std::optional<RangeCell> JobRank::find_cell(std::optional<StepId> step, std::uint32_t range) const {
  const RangeCells::Span cells = cells_in(step);
  const auto found = std::ranges::lower_bound(cells, range, {},
                                              [](const RangeCell& cell) { return cell.row.range; });
  if (found == cells.end() || (*found).row.range != range) return std::nullopt;
  return *found;
}

Communication Job::communication() const {
  Communication view{{}, name_table.collectives, groups, world_size};
  for (const JobRank& rank : ranks)
    view.ranks.push_back({rank.rank, rank.origin.host, &rank.by_step.collectives});
  return view;
}

Job assemble_job(NameTotals totals, std::vector<CaptureDigest> windows, Warnings& warnings,
                 std::shared_ptr<SpillFile> disk) {
  set_apart_captures_without_steps(windows, warnings);
  Job job{.totals = std::move(totals), .disk = std::move(disk)};
  job.groups = take_groups(job.totals);
  sort_rows(windows, {}, &CaptureDigest::rank);
  const std::vector<Translation> names = join_names(windows, job);
  // Where the windows of each rank begin, and those of the last end.
  std::vector<std::size_t> firsts;
  for (std::size_t i = 0; i < windows.size(); ++i) {
    if (i == 0 || windows[i].rank != windows[i - 1].rank) firsts.push_back(i);
    if (windows[i].origin.world_size) job.world_size = windows[i].origin.world_size;
  }
  job.ranks.resize(firsts.size());
  firsts.push_back(windows.size());
  spread(job.ranks.size(), [&](std::size_t rank) {
    RankAssembler assembler;
    for (std::size_t i = firsts[rank]; i < firsts[rank + 1]; ++i)
      assembler.add(std::move(windows[i]), names[i]);
    job.ranks[rank] = std::move(assembler).finish(job.disk);
  });
  return job;
}

std::vector<StepId> StepChoice::skipped() const {
  std::vector<StepId> ids;
  std::ranges::merge(warm_up, stubs, std::back_inserter(ids));
  return ids;
}

StepChoice choose_steps(const Job& job, std::size_t least_ranks) {
  const auto [ids, lengths, least_work] = measure_steps(job, least_ranks);
  if (ids.empty()) return {};
  const double usual_length = median(lengths);
  const double usual_work = median(least_work);
  StepChoice choice;
  std::optional<std::size_t> leading;  // Warm-up steps so far, until a window's first regular one.
  for (std::size_t i = 0; i < ids.size(); ++i) {
    const bool opens_window = i == 0 ? !job.has_earlier_steps : ids[i] - 1 != ids[i - 1];
    const bool closes_window =
        i + 1 == ids.size() ? !job.has_later_steps : ids[i + 1] - 1 != ids[i];
    if (opens_window) leading = 0;
    const bool may_warm_up =
        leading && !closes_window && 3 * (choice.warm_up.size() + 1) <= ids.size() &&
        (*leading < kWarmUpOfOneRank || least_work[i] > kWarmUpAbove * usual_work);
    if ((opens_window || closes_window) && lengths[i] < kStubBelow * usual_length) {
      choice.stubs.push_back(ids[i]);
    } else if (may_warm_up && lengths[i] > kWarmUpAbove * usual_length) {
      choice.warm_up.push_back(ids[i]);
      leading = leading.value_or(0) + 1;
    } else {
      choice.regular.push_back(ids[i]);
      leading.reset();
    }
  }
  return choice;
}

}  // namespace stepwatch
