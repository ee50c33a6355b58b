#include "analysis/ranges/range_tally.h"

#include <algorithm>

namespace stepwatch {

RangeTally::RangeTally(const StepIndex& steps, const Selection& selection,
                       Communicating communicating)
    : steps_(&steps), selection_(&selection), communicating_(std::move(communicating)) {}

void RangeTally::move_to_step_at(Nanos time) {
  step_ = steps_->containing(time);
  stretch_ = steps_->stretch_around(time);
  step_id_ = step_ != nullptr ? std::optional(step_->id) : std::nullopt;
  ++visit_;
  is_selected_ = selection_->contains(step_id_);
}

std::uint32_t RangeTally::find_name(const Label& label) {
  const std::size_t name = index_of(label.name);
  const auto [entry, is_new] =
      name_indices_.try_emplace((index_of(label.domain) << 32) | name, names_.size());
  if (is_new) names_.push_back({label});
  if (name >= recent_names_.size()) recent_names_.resize(name + 1, kNone);
  return recent_names_[name] = entry->second;
}

/// After a few steps, it is known about how many cells the others will have.
void RangeTally::make_room() {
  constexpr std::size_t kTellingVisits = 8;
  constexpr std::size_t kMostGrowth = 64;
  const std::size_t size = cells_.size();
  const bool can_tell =
      selection_->is_everything() && visit_ > kTellingVisits && visit_ < steps_->steps().size();
  const std::size_t expected = can_tell ? size / (visit_ - 1) * (steps_->steps().size() + 1) : 0;
  cells_.reserve(std::clamp(expected, 2 * size, kMostGrowth * size));
}

/// A name that returns to an earlier step gets a second cell there, and take_cells adds them up.
void RangeTally::open_cell(std::uint32_t index) {
  Name& name = names_[index];
  name.visit = visit_;
  if (name.cell != kNone && cells_[name.cell].row.step == step_id_) return;
  name.cell = static_cast<std::uint32_t>(cells_.size());
  if (cells_.size() == cells_.capacity()) make_room();
  has_repeats_ |= !cells_.empty() && step_id_ < cells_.back().row.step;
  cells_.push_back({{step_id_, index}});
}

[[gnu::always_inline]] inline void RangeTally::count(const Range& range, const RangeNesting& nested,
                                                     std::optional<DeviceTime> launched,
                                                     Nanos device_work) {
  if (!stretch_.contains(range.host.start)) move_to_step_at(range.host.start);
  if (!is_selected_) return;

  const std::size_t id = index_of(range.label.name);
  std::uint32_t index = id < recent_names_.size() ? recent_names_[id] : kNone;
  if (index == kNone || names_[index].label.domain != range.label.domain) {
    index = find_name(range.label);
  }
  Name& name = names_[index];
  if (name.visit != visit_) open_cell(index);
  if (const auto& outer = nested.parent) {
    if (name.time_in_outer == nullptr || name.outer.name != outer->name ||
        name.outer.domain != outer->domain) {
      name.outer = *outer;
      name.time_in_outer = &insides_[{index, outer->domain, outer->name}];
    }
    *name.time_in_outer = saturating_add(*name.time_in_outer, range.host.length());
  }
  RangeTimes<DistributionBuilder>& totals = name.times;
  RangeCell& cell = cells_[name.cell];
  const auto add_time = [](DistributionBuilder& total, std::optional<Nanos>& sum, Nanos time) {
    total.add(time);
    sum = saturating_add(sum.value_or(0), time);
  };
  auto& sums = cell.row.times;
  ++cell.row.count;
  add_time(totals.host, sums.host, range.host.length());
  if (nested.self) add_time(totals.self, sums.self, *nested.self);
  if (nested.launching > 0) add_time(totals.launch, sums.launch, nested.launching);
  if (range.framework_ns) add_time(totals.framework, sums.framework, *range.framework_ns);
  if (launched) {
    add_time(totals.device, sums.device, range.marker_ns.value_or(launched->extent.length()));
    add_time(totals.device_busy, sums.device_busy, launched->busy);
    cell.device_work = saturating_add(cell.device_work, device_work);
  } else if (range.marker_ns) {
    add_time(totals.device, sums.device, *range.marker_ns);
    cell.stream_waiting = saturating_add(cell.stream_waiting, communicating_.on_stream(range.host));
  }
  if (!quiet_.contains(range.host)) {
    cell.communicating = saturating_add(cell.communicating, communicating_.on_host(range.host));
    quiet_ = communicating_.quiet_around(range.host.end);
  }
  if (step_ != nullptr) cell.finish = std::max(cell.finish, range.host.end - step_->host.start);
}

void RangeTally::add(const Range& range, const RangeNesting& nested,
                     std::optional<DeviceTime> launched, Nanos device_work) {
  count(range, nested, launched, device_work);
}

void RangeTally::add(std::span<const Range> ranges, std::span<const RangeNesting> nesting) {
  for (std::size_t i = 0; i < ranges.size(); ++i) count(ranges[i], nesting[i], std::nullopt, 0);
}

std::vector<RangeTally::Inside> RangeTally::nesting() const {
  std::vector<Inside> all;
  for (const auto& [key, time] : insides_) {
    const auto [index, domain, name] = key;
    all.push_back({names_[index].label, {domain, name}, time});
  }
  return all;
}

std::vector<RangeCell> RangeTally::take_cells() {
  if (has_repeats_) put_in_order(cells_);
  // A job can have a hundred thousand short profiles.
  constexpr std::size_t kFewCells = 4096;
  if (cells_.size() < kFewCells) cells_.shrink_to_fit();
  return std::move(cells_);
}

std::vector<std::pair<Label, RangeTimes<Distribution>>> RangeTally::take_totals() {
  std::vector<std::pair<Label, RangeTimes<Distribution>>> totals;
  for (Name& name : names_) {
    auto& [host, self, framework, device, busy, launch] = name.times;
    totals.push_back(
        {name.label,
         {std::move(host).finish(), std::move(self).finish(), std::move(framework).finish(),
          std::move(device).finish(), std::move(busy).finish(), std::move(launch).finish()}});
  }
  return totals;
}

}  // namespace stepwatch
