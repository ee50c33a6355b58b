#include "analysis/idle/idle_parts.h"

#include <array>
#include <functional>
#include <utility>

#include "base/sort_rows.h"
#include "table/make_table.h"

namespace stepwatch {

std::string_view name_of(IdleReason reason) {
  constexpr std::array kNames = {"input", "host", "synchronization", "memory", "other"};
  return kNames.at(static_cast<std::size_t>(reason));
}

std::vector<IdlePart> mean_parts(const std::map<IdlePlace, Nanos>& totals, std::int64_t count) {
  std::vector<IdlePart> parts;
  if (count == 0) return parts;
  for (const auto& [place, time] : totals) parts.push_back({place, time});
  Nanos total = 0;
  for (IdlePart& part : parts) {
    const Nanos before = std::exchange(total, saturating_add(total, part.time));
    part.time = total / count - before / count;
  }
  sort_rows(parts, std::greater{}, &IdlePart::time);
  return parts;
}

Table idle_table(const std::vector<IdleRow>& rows) {
  return make_table(
      "idle",
      "A part of a rank's `idle_ns`, by [what made the next task late](steps.md#why-the-device-"
      "idles). A rank's longest comes first.",
      rows, rank_column(&IdleRow::rank),
      columns_of(
          &IdleRow::part, columns_of(&IdlePart::place),
          column("ns_per_step", &IdlePart::time, Unit::kDuration,
                 "Its mean over the steps whose idle time is known. Without steps, all of it.")));
}

}  // namespace stepwatch
