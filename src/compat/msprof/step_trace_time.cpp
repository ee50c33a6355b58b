#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "compat/msprof/stated.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

struct RankOverview {
  std::vector<StatedBreakdown> steps;
  /// The ranks of its pipeline, by stage.
  std::vector<Rank> pipeline;
  StatedCommunication::Layout layout;
  std::string host_id;
  std::string host;
  std::optional<std::int64_t> device;
  std::string folder;
};

struct TraceRow {
  std::string_view type;
  std::string index;
  StatedBreakdown times;
  std::optional<std::int64_t> data_index;
  std::optional<std::int64_t> stage_index;
  std::optional<std::int64_t> tensor_index;
};

using Overviews = std::vector<OfRank<RankOverview>>;

RankOverview map_overview(const Profile& profile, const Batch&, StepBounds window, const Options&,
                          Warnings& warnings) {
  const StatedCommunication& stated = profile.stated_communication;
  RankOverview rank{
      {}, {}, stated.layout, stated.host_id, profile.origin.host, stated.device, stated.folder};
  std::ranges::copy_if(profile.stated_breakdowns, std::back_inserter(rank.steps),
                       [&](const StatedBreakdown& one) { return window.includes_step(one.step); });
  if (rank.steps.empty())
    warnings.add(Problem::kNoRecipeData, "no step times in analysis.db or step_trace_time.csv");
  for (const StatedCommunication::Group& group : stated.groups) {
    if (group.description == "pp") rank.pipeline = group.members;
  }
  return rank;
}

/// Megatron numbers its ranks by tensor, context, data and pipeline parallelism, in that order.
TraceRow place_of(Rank rank, const StatedCommunication::Layout& layout) {
  TraceRow row{"rank", std::to_string(rank), {}, 0, 0, 0};
  if (std::min({layout.tensor, layout.context, layout.data}) <= 0) return row;
  const std::int64_t replica = rank / layout.tensor / layout.context;
  row.data_index = replica % layout.data;
  row.stage_index = replica / layout.data;
  row.tensor_index = rank % layout.tensor;
  return row;
}

/// A stage has the greatest time of its ranks in each column.
void add_stages(const Overviews& ranks, std::vector<TraceRow>& rows) {
  using Times = StatedBreakdown;
  std::map<std::size_t, std::set<Rank>> members;
  std::map<std::pair<std::optional<StepId>, std::size_t>, Times> stages;
  for (const auto& [rank, overview] : ranks) {
    const std::size_t stage =
        std::ranges::find(overview.pipeline, rank) - overview.pipeline.begin();
    if (overview.pipeline.size() < 2 || stage == overview.pipeline.size()) continue;
    members[stage].insert(rank);
    for (const Times& own : overview.steps) {
      Times& most = stages.try_emplace({own.step, stage}, own).first->second;
      for (const auto time :
           {&Times::computing, &Times::communication_not_overlapped, &Times::overlapped,
            &Times::communication, &Times::free, &Times::stage, &Times::bubble,
            &Times::not_overlapped_without_receives, &Times::preparing})
        most.*time = std::max(most.*time, own.*time);
    }
  }
  for (const auto& [key, times] : stages)
    rows.push_back(
        {"stage", rank_set({members[key.second].begin(), members[key.second].end()}), times});
}

ResultTable trace_table(std::vector<TraceRow> rows) {
  using Times = StatedBreakdown;
  const auto step = [](const TraceRow& row) {
    return row.times.step ? std::optional(std::to_string(*row.times.step)) : std::nullopt;
  };
  return {
      own_table("ClusterStepTraceTime", std::move(rows), their_column("step", step),
                their_column("type", &TraceRow::type), their_column("index", &TraceRow::index),
                columns_of(&TraceRow::times, their_column("computing", &Times::computing),
                           their_column("communication_not_overlapped",
                                        &Times::communication_not_overlapped),
                           their_column("overlapped", &Times::overlapped),
                           their_column("communication", &Times::communication),
                           their_column("free", &Times::free), their_column("stage", &Times::stage),
                           their_column("bubble", &Times::bubble),
                           their_column("communication_not_overlapped_and_exclude_receive",
                                        &Times::not_overlapped_without_receives),
                           their_column("preparing", &Times::preparing)),
                their_column("dp_index", &TraceRow::data_index),
                their_column("pp_index", &TraceRow::stage_index),
                their_column("tp_index", &TraceRow::tensor_index)),
      "cluster_step_trace_time.csv",
      {"Step", "Type", "Index", "Computing", "Communication(Not Overlapped)", "Overlapped",
       "Communication", "Free", "Stage", "Bubble",
       "Communication(Not Overlapped and Exclude Receive)", "Preparing", "DP Index", "PP Index",
       "TP Index"},
      true};
}

using TextPair = std::pair<std::string, std::string>;

Table pairs_table(std::string name, const std::map<std::string, std::string>& pairs,
                  std::string_view first, std::string_view second) {
  return own_table(std::move(name), std::vector<TextPair>(pairs.begin(), pairs.end()),
                   their_column(first, &TextPair::first), their_column(second, &TextPair::second));
}

Result reduce_overviews(Overviews ranks, const Options&, Warnings&) {
  std::vector<TraceRow> rows;
  std::map<std::string, std::string> facts;
  std::map<std::string, std::string> hosts;
  for (const auto& [rank, overview] : ranks) {
    for (const StatedBreakdown& step : overview.steps)
      rows.emplace_back(place_of(rank, overview.layout)).times = step;
    if (!overview.layout.text.empty()) facts.try_emplace("distributed_args", overview.layout.text);
    if (!overview.host_id.empty()) hosts.try_emplace(overview.host_id, overview.host);
  }
  if (rows.empty()) return {};
  add_stages(ranks, rows);
  std::erase_if(ranks, [](const auto& one) { return !one.data.device; });
  using OfOne = Overviews::value_type;
  return {{trace_table(std::move(rows)),
           {pairs_table("ClusterBaseInfo", facts, "key", "value"), "cluster_base_info.csv"},
           {pairs_table("HostInfo", hosts, "hostUid", "hostName"), "host_info.csv"},
           {own_table("RankDeviceMap", std::move(ranks), their_column("rankId", &OfOne::rank),
                      columns_of(&OfOne::data, their_column("deviceId", &RankOverview::device),
                                 their_column("hostUid", &RankOverview::host_id),
                                 their_column("profilePath", &RankOverview::folder))),
            "rank_device_map.csv"}}};
}

}  // namespace

Recipe step_trace_time() {
  return make_recipe<map_overview, reduce_overviews>("step_trace_time", "", kStatedParts);
}

}  // namespace stepwatch::msprof
