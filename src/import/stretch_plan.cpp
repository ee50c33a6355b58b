#include "import/stretch_plan.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/sort_rows.h"

namespace stepwatch {
namespace {

/// A recording takes up to ten times its size in memory. One verdict on all steps sees a little
/// more than several do, so it is preferred while it is cheap.
constexpr double kMostBytesAtOnce = 128 << 20;

/// Short stretches stay in the processor's cache, and long ones tell more kinds of faults apart.
double choose_length(double bytes_of_step) {
  constexpr double kFewBytes = 4 << 20;
  constexpr double kManyBytes = 32 << 20;
  constexpr double kFewSteps = 32;
  constexpr double kManySteps = 256;
  return std::max(kFewBytes / bytes_of_step,
                  std::clamp(kManyBytes / bytes_of_step, kFewSteps, kManySteps));
}

/// The parts of `runs` that are selected, in order.
std::vector<Interval> select(const std::vector<Interval>& runs, const Selection& selection) {
  if (selection.is_everything()) return runs;
  std::vector<Interval> selected;
  for (const Interval run : runs) {
    for (StepId step = run.start; step < run.end; ++step) {
      if (!selection.contains(step)) continue;
      if (selected.empty() || selected.back().end < step) selected.push_back({step, step});
      ++selected.back().end;
    }
  }
  return selected;
}

double count_steps(std::span<const Interval> runs) {
  double count = 0;
  for (const Interval run : runs) count += static_cast<double>(run.length());
  return count;
}

/// The first steps of all but the first of `parts` that are equally long.
std::vector<StepId> divide(std::span<const Interval> runs, std::int64_t parts) {
  const double length = count_steps(runs) / static_cast<double>(parts);
  std::vector<StepId> cuts;
  std::int64_t passed = 0;
  for (std::int64_t part = 1; part < parts; ++part) {
    const std::int64_t before = std::llround(static_cast<double>(part) * length);
    for (; passed + runs.front().length() <= before; runs = runs.subspan(1))
      passed += runs.front().length();
    cuts.push_back(runs.front().start + (before - passed));
  }
  return cuts;
}

}  // namespace

StretchPlan::StretchPlan(std::vector<Source> sources, const ReadOptions& options,
                         const std::optional<Stretching>& stretching, Importers importers)
    : sources_(std::move(sources)), stretching_(stretching.value_or(Stretching())) {
  std::uintmax_t other_bytes = 0;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    const Source& source = sources_[i];
    total_bytes_ += source.size;
    is_in_one_place_ &= source.place == sources_.front().place;
    is_unselected_.push_back(source.stated_rank && !options.ranks.contains(source.stated_rank));
    if (is_unselected_.back()) continue;
    const bool is_long = importer_of(source, importers).traits().can_be_cut;
    (is_long ? long_bytes_ : other_bytes) += source.size;
    if (is_long) long_.push_back(i);
  }
  // Ranks that go by the order of the files could change from one stretch to the next.
  const bool knows_ranks = long_.size() == 1 || std::ranges::all_of(long_, [&](std::size_t i) {
                             return sources_[i].stated_rank.has_value();
                           });
  const bool is_worth_it =
      stretching_.length > 0 || static_cast<double>(long_bytes_) > kMostBytesAtOnce;
  if (!stretching || long_.empty() || !knows_ranks || !is_worth_it ||
      other_bytes > long_bytes_ / 8 ||
      (!stretching_.may_split && stretching_.steps.is_everything()))
    return;
  sort_rows(long_, std::greater(), [&](std::size_t i) { return sources_[i].size; });
  cuttings_.resize(sources_.size());
  stage_ = Stage::kToList;
}

bool StretchPlan::is_made() {
  if (stage_ == Stage::kListed) {
    choose_cuts();
  } else if (stage_ != Stage::kCut) {
    return stage_ == Stage::kMade;
  } else if (agree()) {
    choose_stretches();
    cuts_.clear();
  }
  stage_ = cuts_.empty() ? Stage::kMade : Stage::kToCut;
  return stage_ == Stage::kMade;
}

Wave StretchPlan::next_wave() {
  if (is_made()) return {};
  const bool lists = stage_ == Stage::kToList;
  stage_ = lists ? Stage::kListed : Stage::kCut;
  return ask(std::span(long_).first(lists ? 1 : long_.size()));
}

Wave StretchPlan::ask(std::span<const std::size_t> indices) {
  Wave wave{.cuts = cuts_};
  for (const std::size_t index : indices) wave.files.push_back({index, sources_[index]});
  return wave;
}

void StretchPlan::take(std::uint64_t index, std::optional<Cutting> cutting) {
  const auto is_run = [](Interval run) {
    return 0 <= run.start && run.start < run.end && run.length() <= UINT32_MAX;
  };
  if (index >= cuttings_.size() || (cutting && !std::ranges::all_of(cutting->steps, is_run)))
    throw Error("a digest is of another job");
  cuttings_[index] = std::move(cutting);
}

void StretchPlan::choose_cuts() {
  const std::vector<Interval> all =
      std::exchange(cuttings_[long_.front()], {}).value_or(Cutting()).steps;
  const std::vector<Interval> selected = select(all, stretching_.steps);
  if (selected.empty()) return;
  const double steps = count_steps(selected);
  const double bytes_of_step = static_cast<double>(long_bytes_) / count_steps(all);
  auto length = static_cast<double>(stretching_.length);
  if (length == 0) {
    length = steps * bytes_of_step > kMostBytesAtOnce ? choose_length(bytes_of_step) : steps;
  }
  if (stretching_.may_split) cuts_ = divide(selected, std::llround(std::ceil(steps / length)));
  if (stretching_.steps.is_everything()) return;
  // Other ranks may have selected steps beyond those of this one.
  const auto& spans = stretching_.steps.spans();
  const StepId first = std::ranges::min(spans, {}, &Selection::Span::first).first;
  const StepId last = std::ranges::max(spans, {}, &Selection::Span::last).last;
  cuts_.insert(cuts_.begin(), first);
  if (last < kMaxTime) cuts_.push_back(last + 1);
}

bool StretchPlan::agree() {
  const std::size_t proposed = cuts_.size();
  for (const std::optional<Cutting>& cutting : cuttings_) {
    if (!cutting) continue;
    const std::vector<StepId>& made = cutting->cuts;
    std::erase_if(cuts_, [&](StepId cut) { return !std::ranges::binary_search(made, cut); });
  }
  return cuts_.size() == proposed;
}

void StretchPlan::choose_stretches() {
  std::vector<bool> has_steps(cuts_.size() + 1);
  for (const std::optional<Cutting>& cutting : cuttings_) {
    if (!cutting) continue;
    const std::vector<std::string>& places = cutting->stretches;
    if (places.size() != has_steps.size()) throw Error("a digest is of another job");
    for (std::size_t i = 0; i < has_steps.size(); ++i)
      has_steps[i] = has_steps[i] || !places[i].empty();
  }
  for (std::size_t i = 0; i < has_steps.size(); ++i) {
    const auto overlaps = [&](Selection::Span span) {
      return (i == 0 || span.last >= cuts_[i - 1]) && (i == cuts_.size() || span.first < cuts_[i]);
    };
    if (has_steps[i] && (stretching_.steps.is_everything() ||
                         std::ranges::any_of(stretching_.steps.spans(), overlaps)))
      kept_.push_back(i);
  }
}

std::vector<Source> StretchPlan::take_sources(std::size_t stretch) {
  if (kept_.empty()) return std::move(sources_);
  std::vector<Source> sources;
  for (std::size_t i = 0; i < sources_.size(); ++i) {
    std::optional<Cutting>& cutting = cuttings_[i];
    if (!cutting) {
      if (is_unselected_[i] || stretch + 1 == kept_.size()) sources.push_back(sources_[i]);
      continue;
    }
    std::vector<std::string>& places = cutting->stretches;
    if (places[kept_[stretch]].empty()) continue;
    const auto is_there = [&](std::size_t later) { return !places[later].empty(); };
    Source& source = sources.emplace_back(sources_[i]);
    source.stretch = {std::move(places[kept_[stretch]]),
                      std::ranges::none_of(std::span(kept_).subspan(stretch + 1), is_there)};
    source.size /= kept_.size();
  }
  return sources;
}

std::vector<Path> StretchPlan::files() const {
  std::vector<Path> paths;
  for (std::size_t i = 0; i < cuttings_.size() && !kept_.empty(); ++i) {
    if (cuttings_[i]) paths.push_back(std::filesystem::absolute(sources_[i].path));
  }
  return paths;
}

}  // namespace stepwatch
