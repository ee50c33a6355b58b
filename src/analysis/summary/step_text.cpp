#include "analysis/summary/step_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"
#include "base/units.h"

namespace stepwatch {
namespace {

/// Less than this of a step is not worth a row.
constexpr double kLeastShown = 0.0005;

std::string share_cell(double share) { return fmt::format("{:.1f}%", 100 * share); }

std::string top_of(std::size_t rows, std::size_t top) {
  return rows > top
             ? fmt::format("top {} of {}, ", top, format_count(static_cast<std::int64_t>(rows)))
             : "";
}

}  // namespace

std::string_view title_of(const StepShare& share) {
  static const std::map<std::string_view, std::string_view> titles = {
      {"communication", "communication, not hidden"},
      {"wait", "waiting for other ranks"},
      {"copies", "copies, not hidden"},
      {"other_tasks", "tasks of other steps"},
      {"idle_input", "idle, waiting for input"},
      {"idle_host", "idle, waiting for the host"},
      {"idle_synchronization", "idle after a blocking call"},
      {"idle_memory", "idle, waiting for the allocator"},
      {"idle_other", "idle otherwise"}};
  const auto found = titles.find(share.part);
  return found != titles.end() ? found->second : share.part;
}

std::string describe_scope(const StepOutline& outline) {
  const std::string ranks = outline.ranks > 1 ? counted(outline.ranks, "rank") : "";
  if (outline.steps.empty())
    return ranks.empty() ? "whole profile" : "whole profile, mean of " + ranks;
  return fmt::format("{}{}{}{}", outline.steps.size() > 1 || !ranks.empty() ? "mean of " : "",
                     numbered("step", outline.steps), ranks.empty() ? "" : " on ", ranks);
}

void add_shares(const Report& report, TextDocument& document) {
  const std::optional<StepOutline>& outline = report.verdict.outline;
  if (!outline || !outline->compute) return;
  Grid grid({{"part"}, {"time"}, {"share"}});
  for (const StepShare& one : shares_of(outline)) {
    if (one.share >= kLeastShown)
      grid.add_row({std::string(title_of(one)), duration_cell(one.time), share_cell(one.share)});
  }
  document.add_section("Shares", describe_scope(*outline), grid);
}

void add_idle(const Report& report, std::size_t top, TextDocument& document) {
  const std::optional<StepOutline>& outline = report.verdict.outline;
  if (!outline || !outline->compute || outline->has_only_sums) return;
  const std::size_t rows = std::ranges::count_if(
      outline->idle, [&](const IdlePart& one) { return outline->share(one.time) >= kLeastShown; });
  if (rows == 0) return;
  Grid grid({{"range"}, {"reason", 0, true}, {"call", 1, true}, {"time"}, {"share", 2}});
  for (const auto& [place, time] : std::span(outline->idle).first(std::min(top, rows))) {
    grid.add_row({place.range.empty() ? "(no range)" : place.range,
                  std::string(name_of(place.reason)), place.call, duration_cell(time),
                  share_cell(outline->share(time))});
  }
  document.add_section("Idle", top_of(rows, top) + describe_scope(*outline), grid);
}

void add_operators(const Report& report, std::size_t top, TextDocument& document) {
  const std::vector<OperatorRow>& rows = report.operators;
  if (std::ranges::all_of(rows, [](const OperatorRow& row) { return row.key.name.empty(); }))
    return;
  double total = 0;
  for (const OperatorRow& row : rows) total += static_cast<double>(row.device.sum());
  Grid grid({{"operator"},
             {"count", 3},
             {"total"},
             {"share", 4},
             {"mean", 5},
             {"achieved", 1},
             {"of peak", 2}});
  for (const OperatorRow& row : std::span(rows).first(std::min(top, rows.size()))) {
    const std::optional<double> rate = row.flops_per_s();
    const std::string bound = row.key.flops.value_or(Flops{}).is_upper_bound ? "<=" : "";
    grid.add_row({display_operator(row.key.name, row.key.shapes), format_count(row.device.count()),
                  duration_cell(row.device.sum()),
                  share_cell(static_cast<double>(row.device.sum()) / std::max(total, 1.0)),
                  duration_cell(row.device.mean()), rate ? bound + format_flops(*rate) : "",
                  rate && report.peak_flops ? bound + share_cell(*rate / *report.peak_flops) : ""});
  }
  document.add_section("Operators", top_of(rows.size(), top) + "by total device time", grid);
  if (std::ranges::all_of(rows, [](const OperatorRow& row) { return row.key.shapes.empty(); }))
    document.add_paragraph("For shapes and FLOP/s, profile with record_shapes=True.");
}

}  // namespace stepwatch
