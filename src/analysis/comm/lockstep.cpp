#include "analysis/comm/lockstep.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "table/statistics.h"

namespace stepwatch {

void count_kernels_before_messages(const Profile& profile, const StepIndex& steps,
                                   std::span<const CollectiveKind> kinds,
                                   std::span<Collective> collectives) {
  if (std::ranges::none_of(kinds, has_one_partner, &CollectiveKind::operation)) return;
  std::map<std::optional<StepId>, std::vector<Nanos>> ends;
  for (const DeviceTask& task : profile.tasks) {
    if (task.kind == TaskKind::kCompute)
      ends[step_of(task, profile, steps)].push_back(task.device.end);
  }
  for (const Collective& one : collectives) {
    if (kinds[one.kind].is_tracked && one.ties.blocked)
      ends[one.step].push_back(one.ties.blocked->end);
  }
  for (auto& [step, of_step] : ends) std::ranges::sort(of_step);
  for (Collective& one : collectives) {
    if (!one.step || !ends.contains(one.step) || !has_one_partner(kinds[one.kind].operation))
      continue;
    const std::vector<Nanos>& of_step = ends.at(one.step);
    one.kernels_before = static_cast<std::uint32_t>(
        std::ranges::upper_bound(of_step, one.time.start) - of_step.begin());
  }
}

bool is_turn_of_ring(const Communication& communication, Member sender, Member receiver) {
  const auto count = communication.part(sender).kernels_before;
  const auto goes_both_ways = [&](Member member) {
    const Collectives& all = communication.of_rank(member.rank);
    const Operation own = communication.kind_of(all[member.index]).operation;
    const auto is_opposite = [&](std::uint32_t index) {
      return index < all.size() && all[index].kernels_before == count &&
             communication.kind_of(all[index]).operation != own;
    };
    return all[member.index].kernels_before == count &&
           (own == Operation::kExchange || is_opposite(member.index - 1) ||
            is_opposite(member.index + 1));
  };
  return count && goes_both_ways(sender) && goes_both_ways(receiver);
}

bool is_in_ring(const Communication& communication, const Matching& matching, std::uint32_t rank) {
  const Collectives& all = communication.of_rank(rank);
  // By pair of ranks, how many more of their messages are turns than a pipeline has by chance.
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::int64_t> balances;
  for (std::size_t i = 0; i < all.size(); ++i) {
    const Outcome& outcome = matching.outcomes[rank][i];
    if (!outcome.is_matched() || !has_one_partner(communication.kind_of(all[i]).operation))
      continue;
    const Match& match = matching.matches[outcome.match];
    if (!has_one_partner(match.operation))
      return communication.kind_of(all[i]).operation == Operation::kExchange;
    const Members members = matching.members_of(match);
    balances[std::minmax(members.front().rank, members.back().rank)] +=
        is_turn_of_ring(communication, members.front(), members.back()) ? 1 : -20;
  }
  return std::ranges::any_of(balances, [](const auto& one) { return one.second > 0; });
}

bool go_around_a_ring(const Communication& communication, std::span<const Message> messages) {
  // Sums of roots are equal only where the points are.
  std::map<std::uint32_t, std::map<std::optional<StepId>, double>> sums;
  for (const Message& message : messages) {
    const Collective& one = communication.part(message.own);
    if (!one.step) continue;
    if (message.peer || !one.kernels_before ||
        communication.kind_of(one).operation != Operation::kExchange)
      return false;
    sums[message.own.rank][one.step] += std::sqrt(*one.kernels_before + 2.0);
  }
  std::set<double> usual;
  for (const auto& [rank, by_step] : sums) {
    std::vector<double> counts;
    for (const auto& [step, count] : by_step) counts.push_back(count);
    usual.insert(median(std::move(counts)));
  }
  return sums.size() > 2 && usual.size() == 1;
}

}  // namespace stepwatch
