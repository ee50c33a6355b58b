#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>
#include <tuple>
#include <utility>

#include "compat/msprof/mstx_spans.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

struct LayerNames {
  const char* table;
  const char* csv;
};
constexpr std::array<LayerNames, kLayers> kLayerNames = {{
    {"MSTXAllFrameworkStats", "all_fwk_stats.csv"},
    {"MSTXAllCannStats", "all_cann_stats.csv"},
    {"MSTXAllDeviceStats", "all_device_stats.csv"},
}};

struct SpanRow {
  const Span* span = nullptr;
  /// As shown: with the number of the repeat.
  NameId name{};
  std::uint32_t rank_index = 0;
};

/// The spans of one name in one step, over all ranks, as one layer saw them.
struct GroupRow {
  NameId name{};
  StepId step = 0;
  Statistics statistics;
  std::optional<Rank> min_rank;
  std::optional<Rank> max_rank;

  double dispersion() const {
    if (statistics.sum == 0) return 0;
    return (statistics.max.value_or(0) - statistics.q3.value_or(0)) / statistics.sum * 100;
  }
};

class Tables {
 public:
  Tables(std::vector<OfRank<RankSpans>> ranks, bool current_form, Warnings& warnings)
      : ranks_(std::move(ranks)), current_form_(current_form) {
    list_spans();
    list_groups(warnings);
    if (current_form_) {
      std::ranges::stable_sort(spans_, std::greater{},
                               [this](const SpanRow& row) { return share(row, kCannLayer); });
    }
  }

  std::vector<ResultTable> all() const {
    if (spans_.empty()) return {};
    std::vector<ResultTable> tables = {{spans_table(), "mark_stats.csv"}};
    for (std::size_t layer = 0; layer < kLayers; ++layer) {
      tables.push_back({current_form_ ? current_groups_table(layer) : classic_groups_table(layer),
                        kLayerNames.at(layer).csv});
    }
    return tables;
  }

 private:
  Rank rank_of(const SpanRow& row) const { return ranks_[row.rank_index].rank; }

  /// The percentage of its rank's total that a span takes.
  std::optional<double> share(const SpanRow& row, std::size_t layer) const {
    const Nanos total = totals_[row.rank_index].at(layer);
    const auto duration = row.span->durations.at(layer);
    if (total == 0) return 0.0;
    if (!duration) return std::nullopt;
    return static_cast<double>(*duration) / static_cast<double>(total) * 100;
  }

  void list_spans() {
    std::vector<std::vector<NameId>> numbered;  // By bare name and repeat.
    for (std::uint32_t r = 0; r < ranks_.size(); ++r) {
      const RankSpans& rank = ranks_[r].data;
      std::vector<NameId> bare;
      for (std::uint32_t i = 0; i < rank.names.size(); ++i) {
        bare.push_back(names_.intern(rank.names[static_cast<NameId>(i)]));
      }
      numbered.resize(names_.size());
      auto& totals = totals_.emplace_back();
      for (const Span& span : rank.spans) {
        NameId name = bare[index_of(span.name)];
        if (const auto repeat = span.repeat) {
          std::vector<NameId>& repeats = numbered[index_of(name)];
          while (repeats.size() <= *repeat) {
            repeats.push_back(names_.intern(fmt::format("{}_{}", names_[name], repeats.size())));
          }
          name = repeats[*repeat];
        }
        spans_.push_back({&span, name, r});
        for (std::size_t layer = 0; layer < kLayers; ++layer) {
          totals.at(layer) = saturating_add(totals.at(layer), span.durations.at(layer).value_or(0));
        }
      }
    }
  }

  /// For each name, its place in alphabetical order.
  std::vector<std::uint32_t> alphabetical_places() const {
    std::vector<std::uint32_t> ids(names_.size());
    std::iota(ids.begin(), ids.end(), 0);
    std::ranges::sort(ids, {}, [&](std::uint32_t id) { return names_[static_cast<NameId>(id)]; });
    std::vector<std::uint32_t> places(ids.size());
    for (std::uint32_t place = 0; place < ids.size(); ++place) places[ids[place]] = place;
    return places;
  }

  void list_groups(Warnings& warnings) {
    const std::vector<std::uint32_t> places = alphabetical_places();
    std::vector<std::tuple<StepId, std::uint32_t, std::uint32_t>> order;
    order.reserve(spans_.size());
    for (std::uint32_t i = 0; i < spans_.size(); ++i) {
      order.emplace_back(spans_[i].span->step, places[index_of(spans_[i].name)], i);
    }
    std::ranges::stable_sort(order);

    std::vector<SpanRow> group;
    for (std::size_t i = 0; i < order.size(); ++i) {
      const auto [step, place, index] = order[i];
      group.push_back(spans_[index]);
      const bool continues = i + 1 < order.size() && std::get<0>(order[i + 1]) == step &&
                             std::get<1>(order[i + 1]) == place;
      if (continues) continue;
      for (std::size_t layer = 0; layer < kLayers; ++layer) add_group(group, layer);
      check_group(group, warnings);
      group.clear();
    }
    warn_of_uneven_repeats(warnings);
    for (std::vector<GroupRow>& rows : groups_) {
      std::ranges::stable_sort(rows, {}, [this](const GroupRow& row) {
        return std::pair(row.step, -(current_form_ ? row.dispersion() : row.statistics.sum));
      });
    }
  }

  void add_group(std::span<const SpanRow> group, std::size_t layer) {
    GroupRow row{group.front().name, group.front().span->step};
    std::optional<Interval> extremes;
    samples_.clear();
    for (const SpanRow& member : group) {
      const auto duration = member.span->durations.at(layer);
      if (!duration) continue;
      if (!extremes || *duration < extremes->start) row.min_rank = rank_of(member);
      if (!extremes || *duration > extremes->end) row.max_rank = rank_of(member);
      extremes = hull(extremes, {*duration, *duration});
      samples_.push_back(*duration);
    }
    if (extremes == Interval{0, 0}) row.min_rank = row.max_rank = 0;  // As msprof-analyze has it.
    row.statistics = describe(samples_);
    groups_.at(layer).push_back(row);
  }

  void check_group(std::span<const SpanRow> group, Warnings& warnings) const {
    const auto is_numbered = [](const SpanRow& row) { return row.span->repeat.has_value(); };
    if (std::ranges::any_of(group, is_numbered) && !std::ranges::all_of(group, is_numbered)) {
      warnings.add(Problem::kSuffixCollision, names_[group.front().name]);
    }
  }

  void warn_of_uneven_repeats(Warnings& warnings) const {
    std::map<std::pair<StepId, std::string_view>, Interval> counts;  // The least and the most.
    for (const auto& [rank, data] : ranks_) {
      for (const Span& span : data.spans) {
        if (!span.is_last_repeat) continue;
        const std::int64_t count = span.repeat.value_or(0) + 1;
        Interval& known =
            counts.try_emplace({span.step, data.names[span.name]}, Interval{count, count})
                .first->second;
        known = hull(known, {count, count});
      }
    }
    for (const auto& [key, count] : counts) {
      if (count.length() == 0) continue;
      warnings.add(Problem::kUnevenRepeats,
                   fmt::format("{} occurs {} to {} times in step {}", key.second, count.start,
                               count.end, key.first));
    }
  }

  template <class Row>
  auto name_column() const {
    return their_column("Name", [this](const Row& row) { return names_[row.name]; });
  }

  Table spans_table() const {
    const auto index = [this](const SpanRow& row) { return &row - spans_.data(); };
    const auto duration = [](std::size_t layer) {
      return as_real([layer](const SpanRow& row) { return row.span->durations.at(layer); });
    };
    const auto ratio = [this](std::size_t layer) {
      return [this, layer](const SpanRow& row) { return share(row, layer); };
    };
    const Table table = make_table(
        "MSTXMarkStats", {}, spans_, their_column("index", index), name_column<SpanRow>(),
        their_column("FrameworkDurationNs", duration(0)),
        their_column("FrameworkDurationRatio(%)", ratio(0)),
        their_column("CannDurationNs", duration(1)), their_column("CannDurationRatio(%)", ratio(1)),
        their_column("DeviceDurationNs", duration(2)),
        their_column("DeviceDurationRatio(%)", ratio(2)),
        their_column("Rank", [this](const SpanRow& row) { return rank_of(row); }),
        columns_of(&SpanRow::span, their_column("StepId", &Span::step)));
    return select_columns(table, [this](const Column& column) {
      return current_form_ || (column.name != "index" && !column.name.ends_with("(%)"));
    });
  }

  Table classic_groups_table(std::size_t layer) const {
    return make_table(kLayerNames.at(layer).table, {}, groups_.at(layer), name_column<GroupRow>(),
                      statistics_columns(&GroupRow::statistics),
                      their_column("StepId", &GroupRow::step));
  }

  Table current_groups_table(std::size_t layer) const {
    const auto sample = [](auto... parts) { return columns_of(&GroupRow::statistics, parts...); };
    const auto with_ranks = [&](auto min_rank, auto max_rank) {
      return make_table(
          kLayerNames.at(layer).table, {}, groups_.at(layer), name_column<GroupRow>(),
          sample(their_column("Count", as_real(&Statistics::count)),
                 their_column("MeanNs", &Statistics::mean),
                 their_column("StdNs", &Statistics::deviation),
                 their_column("MinNs", &Statistics::min)),
          their_column("MinRank", min_rank),
          sample(their_column("Q1Ns", &Statistics::q1),
                 their_column("MedianNs", &Statistics::median),
                 their_column("Q3Ns", &Statistics::q3), their_column("MaxNs", &Statistics::max)),
          their_column("MaxRank", max_rank), sample(their_column("SumNs", &Statistics::sum)),
          their_column("Dispersion(%)", &GroupRow::dispersion),
          their_column("StepId", &GroupRow::step));
    };
    // pandas turns a column of integers into reals as soon as one is missing.
    const bool has_gaps = std::ranges::any_of(
        groups_.at(layer), [](const GroupRow& group) { return !group.min_rank; });
    return has_gaps ? with_ranks(as_real(&GroupRow::min_rank), as_real(&GroupRow::max_rank))
                    : with_ranks(&GroupRow::min_rank, &GroupRow::max_rank);
  }

  std::vector<OfRank<RankSpans>> ranks_;
  bool current_form_;
  StringPool names_;
  std::vector<SpanRow> spans_;
  std::vector<std::array<Nanos, kLayers>> totals_;  // By rank index.
  std::array<std::vector<GroupRow>, kLayers> groups_;
  std::vector<Nanos> samples_;
};

/// Scripts expect msprof-analyze's step 0, which will not do where any rank has a real one.
void file_spans_outside_steps(std::vector<OfRank<RankSpans>>& ranks) {
  const bool is_zero_taken =
      std::ranges::any_of(ranks, [](const auto& rank) { return rank.data.has_step_zero; });
  for (auto& rank : ranks) {
    for (Span& span : rank.data.spans) {
      if (span.step == kOutsideSteps) span.step = is_zero_taken ? -1 : 0;
    }
  }
}

Result tabulate_spans(std::vector<OfRank<RankSpans>> ranks, const Options& options,
                      Warnings& warnings) {
  file_spans_outside_steps(ranks);
  const auto tables =
      std::make_shared<const Tables>(std::move(ranks), options.current_mstx_form, warnings);
  Result result{tables->all(), options.current_mstx_form ? CsvUnit{"(Ms)", 1e6} : CsvUnit{}};
  for (ResultTable& one : result.tables) one.table = keeping(tables, std::move(one.table));
  return result;
}

}  // namespace

Recipe mstx_sum() {
  return make_recipe<find_spans, tabulate_spans>("mstx_sum", "MstxSum", {Part::kAnnotations});
}

}  // namespace stepwatch::msprof
