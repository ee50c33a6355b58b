#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "compat/msprof/stated.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

using StatedTime = StatedCommunication::Time;
using StatedTraffic = StatedCommunication::Traffic;
using StatedRanks = std::vector<OfRank<StatedCommunication>>;

template <class Figures>
struct OperatorLine {
  const OfRank<StatedCommunication>* rank = nullptr;
  Figures figures;
  bool is_total = false;
};

template <class Figures>
constexpr auto subject_columns() {
  using Line = OperatorLine<Figures>;
  const auto name = [](const Line& row) {
    return row.is_total ? kTotal : row.rank->data.text(row.figures.subject.name);
  };
  return columns_of(
      std::identity(),
      their_column("step", [](const Line& row) { return step_label(row.figures.subject.step); }),
      their_column("rank_id", [](const Line& row) { return row.rank->rank; }),
      their_column("hccl_op_name", name), their_column("group_name", [](const Line& row) {
        return row.rank->data.text(row.figures.subject.group);
      }));
}

/// By step and group.
std::vector<StatedTime> sum_times(const std::vector<StatedTime>& times) {
  std::map<std::pair<std::optional<StepId>, NameId>, StatedTime> totals;
  for (const StatedTime& one : times) {
    StatedTime& total = totals[{one.subject.step, one.subject.group}];
    total.subject = one.subject;
    total.start_us = 0;
    for (const auto figure : {&StatedTime::elapsed, &StatedTime::transit, &StatedTime::wait,
                              &StatedTime::synchronization, &StatedTime::idle})
      total.*figure += one.*figure;
  }
  std::vector<StatedTime> rows;
  for (const auto& [key, total] : totals) rows.push_back(total);
  return rows;
}

/// By step, group, transport and size of packet. An operator has a row for each size of packet, and
/// each repeats its whole size and time.
std::vector<StatedTraffic> sum_traffic(const std::vector<StatedTraffic>& traffic) {
  struct Total {
    std::set<NameId> operators;
    StatedTraffic whole;
    std::map<double, std::pair<std::int64_t, double>> by_size;
  };
  std::map<std::tuple<std::optional<StepId>, NameId, NameId>, Total> totals;
  for (const StatedTraffic& one : traffic) {
    Total& total = totals[{one.subject.step, one.subject.group, one.transport}];
    if (total.operators.insert(one.subject.name).second)
      total.whole = {one.subject, one.transport, total.whole.size + one.size,
                     total.whole.time + one.time};
    auto& [packets, time] = total.by_size[one.packet_size];
    packets = saturating_add(packets, one.packets);
    time += one.packet_time;
  }
  std::vector<StatedTraffic> rows;
  for (const auto& [key, total] : totals) {
    for (const auto& [size, packets] : total.by_size) {
      StatedTraffic& row = rows.emplace_back(total.whole);
      row.bandwidth = rounded_ratio(row.size, row.time);
      row.packet_size = size;
      std::tie(row.packets, row.packet_time) = packets;
    }
  }
  return rows;
}

/// The operators of all ranks, and then their totals.
template <class Figures>
Table operators_and_totals(std::string name, const std::shared_ptr<const StatedRanks>& ranks,
                           std::vector<Figures> StatedCommunication::* list, auto sum,
                           auto... columns) {
  using Line = OperatorLine<Figures>;
  const auto generate = [ranks, list, sum](const auto& emit) {
    for (const auto& rank : *ranks) {
      for (const Figures& one : rank.data.*list) emit(Line{&rank, one});
    }
    for (const auto& rank : *ranks) {
      for (const Figures& one : sum(rank.data.*list)) emit(Line{&rank, one, true});
    }
  };
  Table table =
      generated_table<Line>(std::move(name), {}, generate, subject_columns<Figures>(), columns...);
  table.is_empty =
      std::ranges::all_of(*ranks, [&](const auto& rank) { return (rank.data.*list).empty(); });
  return table;
}

Table traffic_table(const std::shared_ptr<const StatedRanks>& ranks) {
  using Line = OperatorLine<StatedTraffic>;
  return operators_and_totals(
      "ClusterCommunicationBandwidth", ranks, &StatedCommunication::traffic, sum_traffic,
      their_column("band_type",
                   [](const Line& row) { return row.rank->data.text(row.figures.transport); }),
      columns_of(&Line::figures, their_column("transit_size", &StatedTraffic::size),
                 their_column("transit_time", &StatedTraffic::time),
                 their_column("bandwidth", &StatedTraffic::bandwidth),
                 their_column("large_packet_ratio", &StatedTraffic::large_packet_ratio),
                 their_column("package_size", &StatedTraffic::packet_size),
                 their_column("count", &StatedTraffic::packets),
                 their_column("total_duration", &StatedTraffic::packet_time)));
}

StatedCommunication map_stated_times(const Profile& profile, const Batch&, StepBounds window,
                                     const Options&, Warnings& warnings) {
  if (profile.stated_communication.times.empty())
    warnings.add(Problem::kNoRecipeData, "no communication in analysis.db or communication.json");
  return select_stated(profile.stated_communication, window, &StatedCommunication::times,
                       &StatedCommunication::traffic);
}

Result reduce_stated_times(StatedRanks all, const Options&, Warnings&) {
  const auto ranks = std::make_shared<const StatedRanks>(std::move(all));
  const auto share_of = [](double StatedTime::* time) {
    return
        [time](const StatedTime& row) { return rounded_ratio(row.*time, row.*time + row.transit); };
  };
  Table times = operators_and_totals(
      "ClusterCommunicationTime", ranks, &StatedCommunication::times, sum_times,
      columns_of(&OperatorLine<StatedTime>::figures,
                 their_column("start_timestamp", &StatedTime::start_us),
                 their_column("elapsed_time", &StatedTime::elapsed),
                 their_column("transit_time", &StatedTime::transit),
                 their_column("wait_time", &StatedTime::wait),
                 their_column("synchronization_time", &StatedTime::synchronization),
                 their_column("idle_time", &StatedTime::idle),
                 their_column("synchronization_time_ratio", share_of(&StatedTime::synchronization)),
                 their_column("wait_time_ratio", share_of(&StatedTime::wait))));
  Table traffic = traffic_table(ranks);
  return {{{.table = std::move(times),
            .csv_name = "cluster_communication_time.csv",
            .is_for_insight = true},
           {.table = std::move(traffic),
            .csv_name = "cluster_communication_bandwidth.csv",
            .is_for_insight = true}}};
}

}  // namespace

Recipe communication_time_sum() {
  return make_recipe<map_stated_times, reduce_stated_times>("communication_time_sum",
                                                            "CommunicationTimeSum", kStatedParts);
}

}  // namespace stepwatch::msprof
