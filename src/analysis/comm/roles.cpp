#include "analysis/comm/roles.h"

#include <set>

namespace stepwatch {
namespace {

/// What a group's first member does in it.
struct Traffic {
  std::int64_t all = 0;
  std::int64_t between_stages = 0;
  std::int64_t messages = 0;
  std::int64_t all_to_alls = 0;
  std::int64_t all_reduces = 0;
  std::int64_t reductions = 0;
  std::int64_t hidden = 0;
  std::set<std::optional<StepId>> steps;
};

std::optional<GroupRole> role_of(const Traffic& traffic) {
  // Tensor parallelism reduces in every layer, and data parallelism once or in a few buckets.
  constexpr std::int64_t kFew = 4;
  const auto is_most = [&](std::int64_t some) { return 2 * some > traffic.all; };
  if (is_most(traffic.between_stages))
    return is_most(traffic.messages) ? std::optional(GroupRole::kPipeline) : std::nullopt;
  if (is_most(traffic.all_to_alls)) return GroupRole::kExpert;
  if (traffic.reductions == 0 || traffic.steps.contains(std::nullopt)) return std::nullopt;
  if (4 * traffic.hidden > traffic.all) return GroupRole::kData;
  const std::int64_t few = kFew * std::ssize(traffic.steps);
  if (traffic.all < few && traffic.reductions > traffic.all_reduces) return GroupRole::kData;
  if (traffic.all_reduces >= 2 * few && traffic.hidden == 0) return GroupRole::kTensor;
  return std::nullopt;
}

}  // namespace

std::vector<std::optional<GroupRole>> find_roles(
    const Communication& communication, const Matching& matching,
    std::span<const std::optional<std::int64_t>> stages) {
  std::vector<Traffic> traffic(matching.groups.size());
  std::vector<bool> is_on_host(matching.groups.size());
  for (const Match& match : matching.matches) {
    const Members members = matching.members_of(match);
    const Collective& part = communication.part(members.front());
    const auto is = [&](Operation operation) { return match.operation == operation ? 1 : 0; };
    Traffic& of_group = traffic[match.group];
    ++of_group.all;
    of_group.between_stages += stages[members.front().rank] != stages[members.back().rank] ? 1 : 0;
    of_group.messages += has_one_partner(match.operation) ? 1 : 0;
    of_group.all_to_alls += is(Operation::kAllToAll);
    of_group.all_reduces += is(Operation::kAllReduce);
    of_group.reductions += is(Operation::kAllReduce) + is(Operation::kReduceScatter);
    of_group.hidden += part.ties.blocked ? 0 : 1;
    of_group.steps.insert(part.step);
    is_on_host[match.group] = communication.kind_of(part).timing != Timing::kOnDevice;
  }
  std::vector<std::optional<GroupRole>> roles;
  for (const Group& group : matching.groups) {
    std::optional<GroupRole> role = role_of(traffic[roles.size()]);
    // On a host, gradients are often reduced one by one too.
    if (role == GroupRole::kTensor && is_on_host[roles.size()]) role.reset();
    roles.push_back(group.role ? group.role : role);
  }
  return roles;
}

}  // namespace stepwatch
