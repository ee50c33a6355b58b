#include "analysis/comm/collectives.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "base/sort_rows.h"
#include "base/text.h"

namespace stepwatch {
namespace {

class Lister {
 public:
  Lister(const Profile& profile, const StepIndex& steps, std::vector<CollectiveKind>& kinds)
      : profile_(&profile), steps_(&steps), kinds_(&kinds) {}

  void add_tasks() {
    for (std::size_t i = 0; i < profile_->tasks.size(); ++i) {
      const DeviceTask& task = profile_->tasks[i];
      if (task.kind != TaskKind::kCommunication || task.is_auxiliary) continue;
      const auto known = profile_->task_collectives.find(i);
      add({.time = task.device, .step = step_of(task, *profile_, *steps_)}, task.name,
          known != profile_->task_collectives.end() ? known->second : CollectiveId{},
          Timing::kOnDevice, i);
    }
  }

  /// Beside a device, only ranges that last as long as their collective say anything.
  void add_host_ranges() {
    for (std::size_t i = 0; i < profile_->host_collectives.size(); ++i) {
      const HostCollective& range = profile_->host_collectives[i];
      if (!profile_->tasks.empty() && !is_blocking_range(profile_->names[range.name])) continue;
      add({.time = range.host,
           .step = steps_->id_at(range.anchor()),
           .end = range.tracking.value_or(Tracking{}).end},
          range.name, range.id, timing_of(range), i, range.tracking.has_value());
    }
  }

  std::vector<Collective>& found() { return found_; }

 private:
  Timing timing_of(const HostCollective& range) const {
    if (range.has_only_length) return Timing::kLengthOnly;
    const std::string_view name = profile_->names[range.name];
    const bool only_queues =
        (is_collective_range(name) || is_collective_operator(name)) && !is_blocking_range(name);
    return only_queues ? Timing::kOnlyQueued : Timing::kOnHost;
  }

  CollectiveKind describe(NameId task, const CollectiveId& id, Timing timing) const {
    const StringPool& names = profile_->names;
    const std::string_view name = names[id.operation.value_or(task)];
    CollectiveKind kind{.group = std::string(id.group ? names[*id.group] : ""),
                        .name = std::string(split_hcom(name).operation),
                        .operation = operation_named(name),
                        .group_size = id.group_size,
                        .timing = timing,
                        .is_numbered_by_capture = is_hcom(name)};
    // PyTorch calls a batch of anything "coalesced", and only its kernel tells of what.
    if (kind.operation == Operation::kOther) {
      const bool is_batch = name.ends_with("coalesced") && contains(names[task], "SendRecv");
      kind.operation = is_batch ? Operation::kExchange : operation_named(names[task]);
    }
    if (has_one_partner(kind.operation)) kind.peer = id.peer;
    return kind;
  }

  void add(Collective collective, NameId name, const CollectiveId& id, Timing timing,
           std::size_t origin, bool is_tracked = false) {
    const auto [entry, is_new] = indices_.try_emplace(
        {id.group, id.operation, name, id.group_size, id.peer, timing, is_tracked});
    if (is_new) {
      CollectiveKind described = describe(name, id, timing);
      described.is_tracked = is_tracked;
      const auto [kind, is_new_kind] = places_.try_emplace(std::move(described), kinds_->size());
      if (is_new_kind) kinds_->push_back(kind->first);
      entry->second = kind->second;
    }
    collective.kind = entry->second;
    collective.sequence = (*kinds_)[collective.kind].is_numbered_by_capture
                              ? split_hcom(profile_->names[name]).sequence
                              : id.sequence;
    collective.bytes = id.bytes;
    collective.origin = static_cast<std::uint32_t>(origin);
    collective.stated = id.wait;
    found_.push_back(collective);
  }

  using Identity = std::tuple<std::optional<NameId>, std::optional<NameId>, NameId,
                              std::optional<std::int64_t>, std::optional<Rank>, Timing, bool>;

  const Profile* profile_;
  const StepIndex* steps_;
  std::vector<CollectiveKind>* kinds_;
  std::map<Identity, std::uint32_t> indices_;
  std::map<CollectiveKind, std::uint32_t> places_;
  std::vector<Collective> found_;
};

}  // namespace

std::vector<Collective> list_collectives(const Profile& profile, const StepIndex& steps,
                                         std::vector<CollectiveKind>& kinds) {
  Lister lister(profile, steps, kinds);
  lister.add_tasks();
  if (lister.found().empty()) lister.add_host_ranges();
  std::vector<Collective> found = std::move(lister.found());
  sort_rows(found, {}, [](const Collective& one) { return std::pair(one.time, one.kind); });
  // A batch can list one of its legs twice.
  const auto is_repeated = [&](const Collective& a, const Collective& b) {
    return a.time == b.time && a.kind == b.kind && kinds[a.kind].peer && !kinds[a.kind].is_tracked;
  };
  found.erase(std::ranges::unique(found, is_repeated).begin(), found.end());
  return found;
}

std::vector<DeclaredGroup> list_groups(const Profile& profile) {
  std::vector<DeclaredGroup> groups;
  for (const auto& [name, members, role] : profile.groups) {
    groups.push_back({std::string(profile.names[name]), members, role});
    if (!std::ranges::is_sorted(members)) std::ranges::sort(groups.back().members);
  }
  return groups;
}

bool is_sound_collective(const Collective& collective, std::span<const CollectiveKind> kinds) {
  const auto is_interval = [](Interval time) {
    return is_valid_time(time.start) && is_valid_time(time.end) && time.start <= time.end;
  };
  const Dependencies& ties = collective.ties;
  return collective.kind < kinds.size() &&
         kinds[collective.kind].operation <= Operation::kExchange && is_interval(collective.time) &&
         is_interval(ties.blocked.value_or(Interval{})) && is_valid_time(ties.launched) &&
         is_valid_time(ties.released) && collective.stated.length.value_or(0) >= 0 &&
         collective.bytes.value_or(0) >= 0 && collective.end <= End::kUnseen;
}

Collectives keep_collectives(std::vector<Collective> collectives, const Origin& origin) {
  const auto move = [&](auto&... times) { ((times = by_host_clock(times, origin)), ...); };
  for (Collective& one : collectives) {
    move(one.time.start, one.time.end, one.ties.launched, one.ties.released);
    if (auto& blocked = one.ties.blocked) move(blocked->start, blocked->end);
    one.origin = 0;
  }
  return Collectives(std::move(collectives));
}

}  // namespace stepwatch
