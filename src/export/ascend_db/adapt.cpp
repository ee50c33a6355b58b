#include "export/ascend_db/adapt.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "analysis/comm/collectives.h"
#include "model/collective_names.h"

namespace stepwatch::ascend_db {

std::vector<Launch> number_collectives(Profile& profile) {
  std::vector<Launch> launches;
  const bool are_tasks =
      std::ranges::count(profile.tasks, TaskKind::kCommunication, &DeviceTask::kind) > 0;
  std::vector<CollectiveKind> kinds;
  std::map<std::tuple<std::string, std::string_view, std::optional<StepId>>, std::int64_t> counts;
  for (const Collective& collective : list_collectives(profile, StepIndex(profile.steps), kinds)) {
    std::size_t task = collective.origin;
    if (!are_tasks) {
      const HostCollective& call = profile.host_collectives[collective.origin];
      task = profile.tasks.size();
      const auto site = static_cast<LaunchIndex>(profile.launch_sites.size());
      profile.tasks.push_back({call.host, call.name, site, TaskKind::kCommunication});
      profile.launch_sites.push_back({call.host.start, call.thread});
      launches.push_back(
          {{call.host.start, call.host.start}, call.name, call.thread, kNoDetails, site});
    }
    const CollectiveKind& kind = kinds[collective.kind];
    if (is_hcom(kind.name)) continue;
    const std::string_view operation = std::string_view(kind.name).substr(0, kind.name.find('('));
    const std::int64_t place = counts[{kind.group, operation, collective.step}]++;
    const std::string step = collective.step ? std::to_string(*collective.step) : "";
    const std::string number = collective.sequence ? std::to_string(*collective.sequence)
                                                   : fmt::format("{}_{}", step, place);
    profile.tasks[task].name = profile.names.intern(fmt::format("{}__{}", operation, number));
    CollectiveId& id = profile.task_collectives[task];
    id.operation = profile.names.intern(operation);
    if (!kind.group.empty()) id.group = profile.names.intern(kind.group);
  }
  return launches;
}

}  // namespace stepwatch::ascend_db
