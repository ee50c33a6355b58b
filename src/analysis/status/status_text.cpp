#include "analysis/status/status_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/hang/stop_words.h"
#include "analysis/recoveries/recovery_text.h"
#include "base/sort_rows.h"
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

/// The innermost frame, and those of the job's own code.
void add_stack(TextDocument& document, const std::vector<Rank>& ranks,
               const std::vector<StackFrame>& stack, std::size_t top) {
  Grid grid({{"function"}, {"line"}, {"file", 0, true}});
  const bool has_own_code = std::ranges::any_of(stack, is_own_code);
  std::size_t shown = 0;
  for (const StackFrame& frame : stack) {
    if (shown == top || (shown > 0 && has_own_code && !is_own_code(frame))) continue;
    ++shown;
    grid.add_row({frame.function, frame.line ? std::to_string(*frame.line) : "", frame.file});
  }
  document.add_section(
      "Stack of " + name_ranks(ranks),
      fmt::format("{} of {}, the innermost first", shown, counted(stack.size(), "frame")), grid);
}

/// Equal stacks are shown once: first that of a root, and then the rarest.
void add_stacks(TextDocument& document, const JobStatus& status, std::size_t top) {
  constexpr std::size_t kMostStacks = 3;
  std::map<std::vector<StackFrame>, std::vector<Rank>> by_stack;
  for (const RankStatus& rank : status.ranks) {
    if (!rank.stack.empty()) by_stack[rank.stack].push_back(rank.rank);
  }
  std::vector<std::pair<std::vector<StackFrame>, std::vector<Rank>>> stacks(by_stack.begin(),
                                                                            by_stack.end());
  const std::vector<Rank> roots = status.stop.value_or(Stop()).ranks;
  sort_rows(stacks, {}, [&](const auto& one) {
    const auto is_root = [&](Rank rank) { return std::ranges::binary_search(roots, rank); };
    return std::tuple(std::ranges::none_of(one.second, is_root), one.second.size(),
                      one.second.front());
  });
  stacks.resize(std::min(stacks.size(), std::max(kMostStacks, top / kMostStacks)));
  for (const auto& [stack, ranks] : stacks) add_stack(document, ranks, stack, top);
}

void add_rank_grid(TextDocument& document, const JobStatus& status, std::size_t top) {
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
  for (const StatusGroup& group : status.groups) {
    for (const Rank number : group.ranks) {
      const auto rank = std::ranges::lower_bound(status.ranks, number, {}, &RankStatus::rank);
      if (rank == status.ranks.end() || rank->rank != number || rows++ >= top) continue;
      const std::string path = path_to_range(*rank);
      grid.add_row({path.empty() ? "(none)" : path, std::to_string(number),
                    std::string(rank->state), rank->step ? std::to_string(*rank->step) : "",
                    age_cell(rank->in_step_for), rank->range ? age_cell(rank->range->open_for) : "",
                    std::string(rank->level), rank->host,
                    rank->process ? std::to_string(*rank->process) : ""});
    }
  }
  document.add_section(
      "Ranks",
      fmt::format("{}run {}", rows > top ? fmt::format("{} of {}, ", top, rows) : "",
                  status.run.display()),
      grid);
}

}  // namespace

std::string render_status(const JobStatus& status, const Terminal& terminal, std::size_t top) {
  TextDocument document(terminal);
  if (status.stop) {
    document.add_paragraph(status.stop->message, Emphasis::kWarning);
    document.add_paragraph(status.stop->advice);
    document.add_blank_line();
  }
  const std::span<const StatusGroup> groups = status.groups;
  for (const StatusGroup& group : groups.first(std::min(top, groups.size()))) {
    const bool stands_out = &group == groups.data() && groups.size() > 1 && !status.stop;
    document.add_paragraph(group.text, stands_out ? Emphasis::kWarning : Emphasis::kNone);
  }
  if (groups.size() > top) {
    document.add_paragraph(
        fmt::format("The remaining ranks are in {}.", counted(groups.size() - top, "other place")));
  }
  add_stacks(document, status, top);
  // Dumps have no ranges or processes.
  if (std::ranges::any_of(status.ranks,
                          [](const RankStatus& one) { return one.process.has_value(); }))
    add_rank_grid(document, status, top);
  add_recoveries(document, status.recoveries, top);
  return document.take();
}

}  // namespace stepwatch
