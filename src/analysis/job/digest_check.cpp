#include "analysis/job/digest_check.h"

#include <algorithm>
#include <array>
#include <initializer_list>
#include <ranges>

#include "analysis/comm/collectives.h"
#include "base/numbers.h"

namespace stepwatch {
namespace {

using std::ranges::all_of;
using std::views::values;

bool is_sound(const StepFigures& step) {
  return has_sound_columns(step) && !step.times.wait && !step.times.exposed_wait &&
         is_valid_time(step.window_start) && !step.blocked;
}

bool is_sound(const RangeCell& cell) {
  return has_sound_columns(cell) && cell.device_work <= cell.row.times.device_busy.value_or(0);
}

bool is_sound(const Interval& time) {
  return is_valid_time(time.start) && is_valid_time(time.end) && time.start <= time.end;
}

bool is_sound(const MemoryCurve& curve) {
  return !curve.points.empty() && all_of(curve.points, [](MemoryCurve::Point point) {
    return point.bytes >= 0 && point.time != INT64_MIN;
  });
}

bool is_sound(const DeclaredGroup& group) {
  return std::ranges::is_sorted(group.members) && group.role <= GroupRole::kExpert;
}

bool is_sound(const RangeTimes<Distribution>& times) {
  return !times.host.empty() && has_sound_columns(times);
}

bool is_sound(const IdlePlace& place) { return place.reason <= IdleReason::kOther; }

bool is_sound(const Lull& lull) {
  return lull.reason <= IdleReason::kOther && lull.length >= 0 && is_valid_time(lull.time);
}

constexpr auto kIsSound = [](const auto& part) { return is_sound(part); };

}  // namespace

bool is_sound(const NameTotals& totals) {
  const auto is_filled = [](const Distribution& times) {
    return times.count() > 0 && times.is_sound();
  };
  const auto is_duration = [](Nanos time) { return time >= 0; };
  const auto has_kind = [](const auto& kernel) { return kernel.first.second <= TaskKind::kCopy; };
  return all_of(totals.groups | std::views::keys, kIsSound) &&
         all_of(totals.ranges | values, kIsSound) && all_of(totals.nesting | values, is_duration) &&
         all_of(totals.marks | values, is_count) && all_of(totals.kernels, has_kind) &&
         all_of(totals.kernels | values, is_filled) &&
         all_of(totals.operators.calls | values, is_filled) &&
         all_of(totals.operators.by_step | values, is_duration) &&
         all_of(totals.launches | values, is_filled) &&
         all_of(totals.launch_shapes | values, is_filled) &&
         all_of(totals.kernels_by_step | values, is_duration);
}

bool is_sound(const Digest& digest) {
  const RankSteps& by_step = digest.by_step;
  const NameTable& name_table = digest.name_table;
  const auto has_name = [&](const RangeCell& cell) {
    return cell.row.range < name_table.ranges.size();
  };
  const auto has_place = [&](const IdleCell& cell) {
    return cell.place < name_table.idle_places.size() && cell.time >= 0;
  };
  const auto has_kind = [&](const Collective& one) {
    return is_sound_collective(one, name_table.collectives);
  };
  return is_sound(digest.totals) && all_of(by_step.steps, kIsSound) &&
         all_of(by_step.cells, kIsSound) && all_of(by_step.cells, has_name) &&
         all_of(name_table.idle_places, kIsSound) && all_of(by_step.idleness.cells, has_place) &&
         all_of(by_step.idleness.lulls, kIsSound) && all_of(by_step.gaps, kIsSound) &&
         all_of(by_step.collectives, has_kind) && all_of(by_step.memory, kIsSound);
}

}  // namespace stepwatch
