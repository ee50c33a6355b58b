#include "analysis/status/status_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "analysis/recoveries/recovery_text.h"
#include "base/text.h"
#include "base/units.h"
#include "output/text/document.h"

namespace stepwatch {
namespace {

/// "train > forward > mlp", on the thread that the rank's range is on.
std::string path_to_range(const RankStatus& rank) {
  std::string path;
  std::size_t elsewhere = 0;
  for (const StatusRange& range : rank.open_ranges) {
    if (rank.range && range.thread == rank.range->thread) {
      path += (path.empty() ? "" : " > ") + range.name.display();
    } else {
      ++elsewhere;
    }
  }
  if (elsewhere == 0) return path;
  return fmt::format("{}{}({} on other threads)", path, path.empty() ? "" : " ", elsewhere);
}

std::string age_cell(std::optional<Nanos> time) { return time ? format_age(*time) : ""; }

}  // namespace

std::string render_status(const JobStatus& status, const Terminal& terminal, std::size_t top) {
  TextDocument document(terminal);
  const std::span<const StatusGroup> groups = status.groups;
  for (const StatusGroup& group : groups.first(std::min(top, groups.size()))) {
    const bool stands_out = &group == groups.data() && groups.size() > 1;
    document.add_paragraph(group.text, stands_out ? Emphasis::kWarning : Emphasis::kNone);
  }
  if (groups.size() > top) {
    document.add_paragraph(
        fmt::format("The rest are in {}.", counted(groups.size() - top, "place")));
  }

  Grid grid({{"open ranges"},
             {"rank"},
             {"state", 1, true},
             {"step", 1},
             {"in step", 3},
             {"in range", 2},
             {"level", 4, true},
             {"host", 4, true},
             {"process", 5}});
  std::size_t rows = 0;
  for (const StatusGroup& group : groups) {
    for (const Rank number : group.ranks) {
      const auto rank = std::ranges::lower_bound(status.ranks, number, {}, &RankStatus::rank);
      if (rank == status.ranks.end() || rank->rank != number || rows++ >= top) continue;
      const std::string path = path_to_range(*rank);
      grid.add_row({path.empty() ? "(none)" : path, std::to_string(number),
                    std::string(rank->state), rank->step ? std::to_string(*rank->step) : "",
                    age_cell(rank->in_step_for), rank->range ? age_cell(rank->range->open_for) : "",
                    std::string(rank->level), rank->host, std::to_string(rank->process)});
    }
  }
  document.add_section(
      "Ranks",
      fmt::format("{}run {}", rows > top ? fmt::format("{} of {}, ", top, rows) : "",
                  status.run.display()),
      grid);
  add_recoveries(document, status.recoveries, top);
  return document.take();
}

}  // namespace stepwatch
