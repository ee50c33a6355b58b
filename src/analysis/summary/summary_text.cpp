#include "analysis/summary/summary_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "analysis/recoveries/recovery_text.h"
#include "analysis/summary/step_text.h"
#include "base/selection.h"
#include "base/sort_rows.h"
#include "base/text.h"
#include "base/units.h"
#include "model/collective_names.h"
#include "output/text/document.h"

namespace stepwatch {
namespace {

std::string total_cell(const Distribution& times) {
  return times.count() > 0 ? duration_cell(times.sum()) : "";
}

std::string common_folder(const std::vector<std::string_view>& files) {
  std::string_view common = files.front();
  for (const std::string_view file : files) {
    common = common.substr(0, std::ranges::mismatch(common, file).in1 - common.begin());
  }
  const std::size_t slash = common.rfind('/');
  return slash == std::string_view::npos ? "." : std::string(common.substr(0, slash + 1));
}

std::vector<GridColumn> breakdown_columns() {
  // A narrow terminal loses any other figure first.
  const std::map<std::string_view, int> dispensability = {
      {"wait", 0}, {"compute", 1}, {"communication", 1}, {"idle", 2}, {"length", 3}};
  std::vector<GridColumn> columns = {{"rank"}};
  for_each_column(Breakdown::columns(), [&](const auto& figure) {
    std::string name(figure.name.substr(0, figure.name.rfind("_ns")));
    std::ranges::replace(name, '_', ' ');
    const auto known = dispensability.find(name);
    columns.push_back({name, known == dispensability.end() ? 4 : known->second});
  });
  return columns;
}

class SummaryText {
 public:
  SummaryText(const Report& report, const Terminal& terminal, std::size_t top)
      : report_(&report), document_(terminal), top_(top) {}

  std::string render() {
    add_verdict();
    document_.add_paragraph(describe_sources(*report_));
    add_recoveries(document_, report_->recoveries, top_);
    const bool is_step_first = !report_->verdict.stop && !report_->verdict.has_fault();
    if (is_step_first) explain_step();
    add_steps();
    add_breakdown();
    add_collectives();
    add_ranges();
    if (!is_step_first) explain_step();
    add_kernels();
    add_launches();
    add_launch_shapes();
    add_marks();
    add_open_ranges();
    return document_.take();
  }

 private:
  void explain_step() {
    add_shares(*report_, document_);
    add_idle(*report_, top_, document_);
    add_operators(*report_, top_, document_);
  }

  /// Blank with a single rank, which leaves the column out.
  std::string rank_cell(Rank rank) const {
    return report_->ranks.size() > 1 ? std::to_string(rank) : "";
  }

  template <class Row>
  std::span<const Row> shown(const std::vector<Row>& rows) const {
    return std::span(rows).first(std::min(top_, rows.size()));
  }

  std::string scope(std::size_t rows, std::string_view order) const {
    if (rows <= top_) return fmt::format("by {}", order);
    return fmt::format("top {} of {} by {}", top_, format_count(static_cast<std::int64_t>(rows)),
                       order);
  }

  void add_verdict() {
    const bool is_finding = report_->verdict.stop || !report_->verdict.findings.empty();
    for (const auto& [claim, evidence, advice] :
         put_in_words(report_->verdict, std::min<std::size_t>(top_, 3))) {
      if (!claim.empty())
        document_.add_paragraph(claim, is_finding ? Emphasis::kWarning : Emphasis::kHeading);
      if (!evidence.empty()) document_.add_paragraph(evidence);
      if (!advice.empty()) document_.add_paragraph(advice);
      document_.add_blank_line();
    }
  }

  /// With many ranks, those that wait least, since they are the ones that others wait for.
  void add_breakdown() {
    std::vector<const RankReport*> ranks;
    for (const RankReport& rank : report_->ranks) {
      if (rank.mean) ranks.push_back(&rank);
    }
    const auto mean_of = [](const RankReport* rank) { return rank->mean.value_or(Breakdown{}); };
    const auto has_parts = [&](const RankReport* rank) {
      return mean_of(rank).compute || mean_of(rank).communication > 0;
    };
    if (std::ranges::none_of(ranks, has_parts)) return;
    // Without a device, and on most with one, the two are the same.
    const bool shows_host = std::ranges::any_of(ranks, [&](const RankReport* rank) {
      return duration_cell(mean_of(rank).host) != duration_cell(mean_of(rank).length);
    });
    const bool shows_exposed_wait = std::ranges::any_of(ranks, [&](const RankReport* rank) {
      return duration_cell(mean_of(rank).exposed_wait) != duration_cell(mean_of(rank).wait);
    });
    std::string remark = report_->steps.empty() ? "whole profile" : "mean per step";
    if (std::ranges::any_of(ranks, [](const RankReport* rank) { return rank->devices > 1; }))
      remark += report_->steps.empty() ? ", mean per device" : " and device";
    if (ranks.size() > top_) {
      remark =
          fmt::format("the {} of {} ranks that communicate least, {}", top_, ranks.size(), remark);
      sort_rows(ranks, {}, [&](const RankReport* rank) {
        return mean_of(rank).communication.value_or(kMaxTime);
      });
      ranks.resize(top_);
    }
    Grid grid(breakdown_columns());
    for (const RankReport* rank : ranks) {
      Grid::Row row = {std::to_string(rank->rank)};
      Breakdown mean = mean_of(rank);
      if (!shows_host) mean.host.reset();
      if (!shows_exposed_wait) mean.exposed_wait.reset();
      for_each_value(mean, [&](std::string_view, std::optional<Nanos> time) {
        row.push_back(duration_cell(time));
      });
      grid.add_row(std::move(row));
    }
    document_.add_section("Breakdown", remark, grid);
  }

  void add_steps() {
    const std::vector<LengthsOfStep>& steps = report_->steps;
    if (steps.empty()) return;
    const bool has_usual = !std::ranges::all_of(steps, &LengthsOfStep::captures_graph);
    // By their length, longest first, and then by their place.
    std::vector<std::pair<Nanos, std::size_t>> rows;
    LengthsOfStep all;
    for (const LengthsOfStep& step : steps) {
      rows.emplace_back(-step.max, rows.size());
      if (!step.captures_graph || !has_usual) all.merge(step);
    }
    std::ranges::sort(rows);
    rows.resize(std::min(top_, rows.size()));
    sort_rows(rows, {}, [](const auto& row) { return row.second; });

    const bool has_peers = report_->ranks.size() > 1;
    Grid grid({{"step"}, {has_peers ? "mean" : "time"}, {"min", 2}, {"max", 1}, {"on rank", 1}});
    const auto add = [&](std::string name, const LengthsOfStep& times) {
      grid.add_row(
          {std::move(name),
           duration_cell(static_cast<double>(times.sum) / static_cast<double>(times.count)),
           has_peers ? duration_cell(times.min) : "", has_peers ? duration_cell(times.max) : "",
           rank_cell(times.max_rank)});
    };
    for (const auto& [length, place] : rows) {
      const LengthsOfStep& step = steps[place];
      add(fmt::format("{}{}", step.step, step.captures_graph ? " (captures a graph)" : ""), step);
    }
    if (steps.size() > 1) add(has_peers ? "all" : "mean", all);
    document_.add_section("Steps",
                          rows.size() < steps.size()
                              ? fmt::format("the {} longest of {}", top_, steps.size())
                              : "length",
                          grid);
  }

  void add_collectives() {
    const std::vector<CollectiveRow>& rows = report_->communication.collectives;
    if (rows.empty() || report_->ranks.size() < 2) return;
    Grid grid({{"operation"},
               {"group", 1, true},
               {"size", 3},
               {"count", 4},
               {"transfer"},
               {"wait"},
               {"bus/s", 2},
               {"often last", 1, true}});
    for (const CollectiveRow& row : shown(rows)) {
      grid.add_row(
          {std::string(name_of(row.operation)), row.group,
           row.bytes ? format_bytes(static_cast<double>(*row.bytes)) : "", format_count(row.count),
           duration_cell(row.transfer.mean()), duration_cell(row.wait.mean()),
           row.bus_bytes_per_s ? format_bytes(*row.bus_bytes_per_s) : "",
           row.last_rank
               ? fmt::format("rank {} ({:.0f}%)", *row.last_rank, 100 * row.last_share.value_or(0))
               : ""});
    }
    document_.add_section("Collectives", "mean times, " + scope(rows.size(), "total time"), grid);
  }

  void add_ranges() {
    if (report_->ranges.empty()) return;
    Grid grid({{"range"},
               {"count", 2},
               {"host"},
               {"self", 5},
               {"mean", 3},
               {"p99", 7},
               {"max", 4},
               {"on rank", 4},
               {"device", 6},
               {"busy", 1},
               {"launching", 8}});
    for (const auto& [name, times, parent] : shown(report_->ranges)) {
      grid.add_row({name.display(), format_count(times.host.count()), total_cell(times.host),
                    total_cell(times.self), duration_cell(times.host.mean()),
                    duration_cell(times.host.quantile(0.99)), duration_cell(times.host.max()),
                    rank_cell(times.host.max_rank()), total_cell(times.device),
                    total_cell(times.device_busy), total_cell(times.launch)});
    }
    document_.add_section("Ranges", scope(report_->ranges.size(), "total host time"), grid);
    const auto is_module = [](const RangeRow& row) { return row.name.domain == kModuleDomain; };
    if (std::ranges::any_of(shown(report_->ranges), is_module))
      document_.add_paragraph(
          "Modules are timed only in a sample of the steps. In the other steps, their time counts "
          "as the self time of the range around them.");
  }

  void add_kernels() {
    if (report_->kernels.empty()) return;
    double total = 0;
    for (const KernelRow& kernel : report_->kernels)
      total += static_cast<double>(kernel.device.sum());
    Grid grid({{"kernel"},
               {"kind", 5, true},
               {"count", 1},
               {"total"},
               {"share", 3},
               {"mean", 2},
               {"max", 4},
               {"on rank", 4}});
    for (const auto& [name, kind, times] : shown(report_->kernels)) {
      const double share = total > 0 ? static_cast<double>(times.sum()) / total : 0;
      grid.add_row({name.starts_with("void ") ? name.substr(5) : name,
                    std::string(kind == "communication" ? "comm" : kind),
                    format_count(times.count()), total_cell(times),
                    fmt::format("{:.1f}%", 100 * share), duration_cell(times.mean()),
                    duration_cell(times.max()), rank_cell(times.max_rank())});
    }
    document_.add_section("Kernels", scope(report_->kernels.size(), "total device time"), grid);
  }

  void add_launches() {
    if (report_->launches.empty()) return;
    Grid grid({{"call"}, {"count", 1}, {"total"}, {"mean", 2}, {"max", 3}, {"on rank", 3}});
    for (const auto& [name, times] : shown(report_->launches)) {
      grid.add_row({name, format_count(times.count()), total_cell(times),
                    duration_cell(times.mean()), duration_cell(times.max()),
                    rank_cell(times.max_rank())});
    }
    document_.add_section("Launches", scope(report_->launches.size(), "total host time"), grid);
  }

  void add_launch_shapes() {
    if (report_->launch_shapes.empty()) return;
    Grid grid({{"call"}, {"task", 4, true}, {"blocks", 3}, {"count", 1}, {"total"}, {"mean", 2}});
    for (const auto& [shape, times] : shown(report_->launch_shapes)) {
      grid.add_row({fmt::format("{}({})", shape.name, shape.tensors), shape.task_type,
                    shape.blocks ? format_count(*shape.blocks) : "", format_count(times.count()),
                    total_cell(times), duration_cell(times.mean())});
    }
    document_.add_section("Launches by shape",
                          scope(report_->launch_shapes.size(), "total host time"), grid);
  }

  void add_marks() {
    if (report_->marks.empty()) return;
    Grid grid({{"mark"}, {"count"}});
    for (const auto& [name, count] : shown(report_->marks)) {
      grid.add_row({name.display(), format_count(count)});
    }
    document_.add_section("Marks", scope(report_->marks.size(), "count"), grid);
  }

  void add_open_ranges() {
    std::map<QualifiedName, std::vector<Rank>> ranks_by_name;
    for (const RankReport& rank : report_->ranks) {
      for (const OpenRangeRow& range : rank.open_ranges)
        ranks_by_name[range.name].push_back(rank.rank);
    }
    if (ranks_by_name.empty()) return;
    std::vector<std::pair<QualifiedName, std::vector<Rank>>> rows(ranks_by_name.begin(),
                                                                  ranks_by_name.end());
    sort_rows(rows, {}, [](const auto& row) { return -std::ssize(row.second); });
    Grid grid({{"range"}, {"count"}, {"ranks", 1, true}});
    for (const auto& [name, ranks] : shown(rows)) {
      grid.add_row({name.display(), format_count(std::ssize(ranks)), format_ids(ranks, 4)});
    }
    document_.add_section("Ranges that never ended", scope(rows.size(), "count"), grid);
  }

  const Report* report_;
  TextDocument document_;
  std::size_t top_;
};

}  // namespace

std::string describe_sources(const Report& report) {
  std::vector<Rank> ranks;
  std::vector<std::string_view> files;
  std::set<std::string_view> formats;
  for (const RankReport& rank : report.ranks) {
    ranks.push_back(rank.rank);
    files.insert(files.end(), rank.sources.begin(), rank.sources.end());
    formats.insert(rank.format);
  }
  files.erase(std::ranges::unique(files).begin(), files.end());
  const std::vector<StepId> steps = report.step_ids();
  const bool is_part = report.world_size > std::ssize(ranks);
  return fmt::format(
      "Read {} ({}{}) and {} from {} ({}){}", counted(ranks.size(), "rank"), format_ids(ranks),
      is_part ? fmt::format(" of {}", report.world_size.value_or(0)) : "",
      steps.empty() ? "no steps"
                    : fmt::format("{} ({})", counted(steps.size(), "step"), format_ids(steps)),
      files.size() == 1 ? std::string(files.front())
                        : fmt::format("{} files in {}", files.size(), common_folder(files)),
      fmt::join(formats, ", "), report.run ? ", of run " + report.run->display() : "");
}

std::string render_summary(const Report& report, const Terminal& terminal, std::size_t top) {
  return SummaryText(report, terminal, top).render();
}

}  // namespace stepwatch
