#include "analysis/job/job.h"

#include <algorithm>
#include <map>
#include <set>

#include "base/error.h"
#include "base/interruption.h"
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

/// Puts the windows of each rank together, under the job's table of names.
class RankAssembler {
 public:
  explicit RankAssembler(Job& job) : job_(&job) {
    for (const auto& [name, times] : job.totals.ranges)
      translate({name}, job.name_table.ranges, range_places_);
  }

  void add_rank(std::span<CaptureDigest> windows) {
    JobRank rank{.rank = windows.front().rank, .origin = windows.front().origin};
    for (CaptureDigest& window : windows) add_window(std::move(window), rank);
    sort_by_step(rank.by_step);
    put_in_order(cells_);
    index_cells(rank, cells_);
    rank.by_step.cells = RangeCells(std::exchange(cells_, {}));
    rank.by_step.collectives = Collectives(std::exchange(collectives_, {}));
    rank.by_step.spill(job_->disk);
    job_->ranks.push_back(std::move(rank));
  }

 private:
  void add_window(CaptureDigest window, JobRank& rank) {
    RankSteps& part = window.by_step;
    NameTable& names = job_->name_table;
    const auto ranges = translate(window.name_table.ranges, names.ranges, range_places_);
    const auto kinds = translate(window.name_table.collectives, names.collectives, kind_places_);
    const auto places = translate(window.name_table.idle_places, names.idle_places, idle_places_);
    std::vector<RangeCell> cells = std::move(part.cells).unpacked();
    std::vector<Collective> collectives = std::move(part.collectives).unpacked();
    for (IdleCell& cell : part.idleness.cells) cell.place = places[cell.place];
    for (RangeCell& cell : cells) cell.row.range = ranges[cell.row.range];
    for (Collective& collective : collectives) collective.kind = kinds[collective.kind];

    if (window.origin.world_size) job_->world_size = window.origin.world_size;
    if (rank.sources.empty() || rank.sources.back() != window.source)
      rank.sources.push_back(std::move(window.source));
    move_to_end(cells, cells_);
    move_to_end(collectives, collectives_);
    move_to_end(part.steps, rank.by_step.steps);
    move_to_end(part.vitals, rank.by_step.vitals);
    move_to_end(part.open_ranges, rank.by_step.open_ranges);
    move_to_end(part.recoveries, rank.by_step.recoveries);
    move_to_end(part.memory, rank.by_step.memory);
    move_to_end(part.gaps, rank.by_step.gaps);
    move_to_end(part.idleness.cells, rank.by_step.idleness.cells);
    move_to_end(part.idleness.lulls, rank.by_step.idleness.lulls);
    rank.by_step.held = saturating_add(rank.by_step.held, part.held);
  }

  Job* job_;
  std::map<QualifiedName, std::uint32_t> range_places_;
  std::map<CollectiveKind, std::uint32_t> kind_places_;
  std::map<IdlePlace, std::uint32_t> idle_places_;
  // Of the rank at hand.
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
  job.ranks.reserve(windows.size());
  sort_rows(windows, {}, &CaptureDigest::rank);
  RankAssembler assembler(job);
  for (auto first = windows.begin(); first != windows.end();) {
    check_interruption();
    const auto last = std::ranges::upper_bound(windows, first->rank, {}, &CaptureDigest::rank);
    assembler.add_rank({std::exchange(first, last), last});
  }
  if (job.name_table.ranges.size() != job.totals.ranges.size())
    throw Error("a digest lacks the totals of its ranges");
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
