#include "analysis/watch/alert.h"

#include <algorithm>

#include "analysis/findings/finding_columns.h"
#include "table/make_table.h"

namespace stepwatch {

std::string_view name_of(Alert::State state) {
  return state == Alert::State::kRaised ? "raised" : "cleared";
}

Table alerts_table(std::span<const Alert> alerts) {
  return generated_table<Alert>(
      "alerts", "A finding that has begun to hold, or has ceased to.",
      [alerts](const auto& emit) { std::ranges::for_each(alerts, emit); },
      column("state", &Alert::state, "`raised` or `cleared`."),
      column("step", &Alert::step, "The step that the job was in."),
      column("time_ns", &Alert::time, Unit::kTimestamp, "When it was noticed."),
      finding_columns(&Alert::finding));
}

}  // namespace stepwatch
