#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <tuple>

#include "base/sort_rows.h"
#include "compat/msprof/recipe.h"
#include "compat/msprof/tabulate.h"

namespace stepwatch::msprof {
namespace {

/// In standard deviations of the transfers of its class.
constexpr double kLeastOffset = 3;

struct Transfer {
  std::string group;
  std::string name;
  std::string type;
  std::string data_type;
  std::int64_t bytes = 0;
  Nanos own_time = 0;
  // These are known once all ranks have been read.
  Rank rank = 0;
  /// The shortest time of any member.
  Nanos time = 0;
  std::int64_t members = 0;
};

struct TransferClass {
  std::string key;
  Statistics statistics;
  double offset = 0;
  Rank max_rank = 0;
  Rank min_rank = 0;
};

std::vector<Transfer> map_transfers(const Profile& profile, const Batch&, StepBounds window,
                                    const Options&, Warnings& warnings) {
  std::vector<Transfer> transfers;
  const auto text = [&](std::optional<NameId> id) {
    return std::string(id ? profile.names[*id] : "");
  };
  for (const Operators::CommunicationOperator& one : profile.operators.communication) {
    if (!window.includes(one.device.start) || !one.bytes) continue;
    transfers.push_back({text(one.group), text(one.name), text(one.type), text(one.data_type),
                         *one.bytes, one.device.length()});
  }
  if (transfers.empty())
    warnings.add(Problem::kNoRecipeData, "no communication operators with a size");
  return transfers;
}

/// By type of operator, size and number of members.
auto sort_into_classes(std::vector<OfRank<std::vector<Transfer>>>& ranks) {
  std::map<std::pair<std::string, std::string>, std::pair<Nanos, std::int64_t>> operators;
  for (const auto& [rank, transfers] : ranks) {
    for (const Transfer& one : transfers) {
      auto& [time, members] =
          operators.try_emplace({one.group, one.name}, one.own_time, 0).first->second;
      time = std::min(time, one.own_time);
      ++members;
    }
  }
  std::map<std::tuple<std::string, std::int64_t, std::int64_t>, std::vector<Transfer>> classes;
  for (auto& [rank, transfers] : ranks) {
    for (Transfer& one : transfers) {
      one.rank = rank;
      std::tie(one.time, one.members) = operators[{one.group, one.name}];
      std::vector<Transfer>& like = classes[{one.type, one.bytes, one.members}];
      like.push_back(std::move(one));
    }
  }
  return classes;
}

TransferClass describe_class(const std::vector<Transfer>& transfers) {
  std::vector<Nanos> times;
  for (const Transfer& one : transfers) times.push_back(one.time);
  const Transfer& first = transfers.front();
  TransferClass row{fmt::format("{}{}_{}", first.type, first.members, first.bytes), describe(times),
                    0, std::ranges::max_element(transfers, {}, &Transfer::time)->rank,
                    std::ranges::min_element(transfers, {}, &Transfer::time)->rank};
  const Statistics& all = row.statistics;
  const double mean = all.mean.value_or(0);
  if (all.deviation > 0)
    row.offset = std::max(all.max.value_or(0) - mean, mean - all.min.value_or(0)) /
                 all.deviation.value_or(1);
  return row;
}

Result reduce_transfers(std::vector<OfRank<std::vector<Transfer>>> ranks, const Options& options,
                        Warnings&) {
  auto classes = sort_into_classes(ranks);
  if (classes.empty()) return {};
  std::vector<TransferClass> uneven;
  std::vector<Transfer> operators;
  for (auto& [key, transfers] : classes) {
    TransferClass row = describe_class(transfers);
    if (row.offset <= kLeastOffset) continue;
    uneven.push_back(std::move(row));
    std::ranges::move(transfers, std::back_inserter(operators));
  }
  sort_rows(uneven, std::greater{}, &TransferClass::offset);
  uneven.resize(std::min(uneven.size(), options.top_num.value_or(15)));
  return {
      {{own_table("SlowLinkSum", std::move(uneven),
                  their_column("opTypeRelatedRanksDataSize", &TransferClass::key),
                  statistics_columns(&TransferClass::statistics),
                  their_column("offsetRatio", &TransferClass::offset),
                  their_column("maxRank", &TransferClass::max_rank),
                  their_column("minRank", &TransferClass::min_rank)),
        "slow_link_sum.csv"},
       {own_table("SlowLinkOps", std::move(operators), their_column("rankId", &Transfer::rank),
                  their_column("groupName", &Transfer::group),
                  their_column("communicationTime", &Transfer::own_time),
                  their_column("opName", &Transfer::name), their_column("opType", &Transfer::type),
                  their_column("dataType", &Transfer::data_type),
                  their_column("dataSize", &Transfer::bytes),
                  their_column("transmitTime", &Transfer::time),
                  their_column("relatedRanks", &Transfer::members)),
        "slow_link_ops.csv"}}};
}

}  // namespace

Recipe slow_link() {
  return make_recipe<map_transfers, reduce_transfers>("slow_link", "SlowLink",
                                                      {Part::kCommunicationOperators});
}

}  // namespace stepwatch::msprof
