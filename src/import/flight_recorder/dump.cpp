#include "import/flight_recorder/dump.h"

#include <algorithm>
#include <charconv>
#include <map>
#include <ranges>
#include <set>
#include <string>

#include "base/text.h"
#include "import/json_values.h"

namespace stepwatch::flight_recorder {
namespace {

using Json = nlohmann::json;
using Stage = Call::Stage;
using DumpedGroups = std::map<std::string, CallGroup>;

/// An empty one if the member is absent or of another type.
const Json& container_at(const Json& object, const char* key, Json::value_t type) {
  static const Json none = Json::object();
  const auto member = object.find(key);
  return member != object.end() && member->type() == type ? *member : none;
}

bool is_true_at(const Json& object, const char* key) {
  const auto member = object.find(key);
  return member != object.end() && *member == true;
}

struct DumpEntry {
  Call call;
  std::optional<std::int64_t> group_id;
  /// The legs of a batch have the same.
  std::optional<std::int64_t> batch;
  bool is_gloo = false;
  bool is_message = false;
  /// It stands for the batch whose legs come before it.
  bool ends_batch = false;
};

/// Of a text such as `[0, 8]`. Each dump lists all ranks, so a tree of JSON would cost too much.
std::vector<Rank> scan_members(std::string_view list) {
  std::vector<Rank> members;
  for (const char* at = list.begin(); at != list.end();) {
    std::uint32_t rank = 0;
    const auto [end, error] = std::from_chars(at, list.end(), rank);
    if (error == std::errc{}) {
      members.push_back(rank);
    } else if (*at != ' ' && *at != ',' && *at != '[' && *at != ']') {
      return {};
    }
    at = std::max(end, at + 1);
  }
  return members;
}

DumpedGroups read_config(const Json& dump) {
  DumpedGroups groups;
  for (const auto& [key, config] : container_at(dump, "pg_config", Json::value_t::object).items()) {
    // Gloo leaves the name empty.
    if (key.empty()) continue;
    const std::string name = to_valid_utf8(key);
    groups[name] = {.name = name, .members = scan_members(text_at(config, "ranks"))};
  }
  return groups;
}

/// In `nccl:recv 0<-3`, the second number is the peer's place in the group.
std::optional<Rank> peer_named(std::string_view name, const CallGroup& group) {
  const std::size_t arrow = name.find_last_of("->");
  const auto place =
      arrow != std::string_view::npos ? parse_digits(name.substr(arrow + 1)) : std::nullopt;
  if (!place || *place >= std::ssize(group.members)) return std::nullopt;
  return group.members[*place];
}

DumpEntry read_entry(const Json& given, DumpedGroups& groups) {
  const std::string name = text_at(given, "profiling_name");
  const Json& named = container_at(given, "process_group", Json::value_t::array);
  DumpEntry entry{.group_id = whole_number_at(given, "pg_id"),
                  .is_gloo = name.starts_with("gloo:")};
  Call& call = entry.call;
  if (!named.empty() && named.front().is_string())
    call.group = to_valid_utf8(named.front().get<std::string>());
  CallGroup& group = groups[call.group];
  group.name = call.group;
  group.has_all_ranks |= !named.empty() && named.back() == "default_pg";

  call.operation = operation_named(name);
  entry.is_message = has_one_partner(call.operation) || is_true_at(given, "is_p2p");
  entry.ends_batch = entry.is_message && name.ends_with("coalesced");
  if (entry.is_message) {
    if (!has_one_partner(call.operation)) call.operation = Operation::kExchange;
    call.peer = peer_named(name, group);
    entry.batch = whole_number_at(given, "p2p_seq_id");
  } else {
    call.sequence = whole_number_at(given, "collective_seq_id");
    if (!call.sequence) call.sequence = whole_number_at(given, "seq_id");
  }
  // Those of gloo, and the legs of a batch, stay `scheduled` for good.
  const bool is_retired = is_true_at(given, "retired") && (entry.is_gloo || entry.is_message);
  call.stage =
      is_retired || text_at(given, "state") == "completed" ? Stage::kFinished : Stage::kQueued;
  return entry;
}

/// A group's collectives finish in their order, and a batch's legs with it.
void pass_completions_back(std::vector<DumpEntry>& entries) {
  std::set<std::string> past_collective;
  std::set<std::pair<std::string, std::optional<std::int64_t>>> past_batch;
  for (std::size_t i = entries.size(); i-- > 0;) {
    DumpEntry& entry = entries[i];
    Call& call = entry.call;
    if (entry.is_message ? past_batch.contains({call.group, entry.batch})
                         : past_collective.contains(call.group))
      call.stage = Stage::kFinished;
    if (call.stage != Stage::kFinished || entry.is_gloo) continue;
    if (entry.ends_batch) past_batch.emplace(call.group, entry.batch);
    if (!entry.is_message) past_collective.insert(call.group);
  }
  std::erase_if(entries, [](const DumpEntry& entry) { return entry.ends_batch; });
}

/// A dump of only the active entries has lost those that end batches, and kept their legs. But
/// after a message, `pg_status` has the number of the last that has finished.
void finish_old_messages(const Json& dump, std::vector<DumpEntry>& entries) {
  const Json& statuses = container_at(dump, "pg_status", Json::value_t::object);
  std::map<std::int64_t, std::optional<std::int64_t>> finished;
  for (std::size_t i = entries.size(); i-- > 0;) {
    DumpEntry& entry = entries[i];
    if (!entry.is_message || !entry.batch || !entry.group_id) continue;
    const auto [last, is_new] = finished.try_emplace(*entry.group_id);
    if (is_new) {
      const Json& status =
          container_at(statuses, std::to_string(last->first).c_str(), Json::value_t::object);
      const auto number = whole_number_at(status, "last_completed_collective");
      if (number <= entry.batch &&
          whole_number_at(status, "last_enqueued_collective") == entry.batch)
        last->second = number;
    }
    if (entry.batch <= last->second) entry.call.stage = Stage::kFinished;
  }
}

/// The oldest that is pending holds up the rest, unless it is a message that the rank has got past.
void find_blocking(std::vector<DumpEntry>& entries) {
  bool is_passed = false;
  for (std::size_t i = entries.size(); i-- > 0;) {
    Stage& stage = entries[i].call.stage;
    if (is_passed && entries[i].is_message && stage == Stage::kQueued) stage = Stage::kIssued;
    is_passed |= stage == Stage::kFinished && !entries[i].is_message;
  }
  const auto is_pending = [](const DumpEntry& one) { return one.call.stage == Stage::kQueued; };
  const auto oldest = std::ranges::find_if(entries, is_pending);
  if (oldest == entries.end()) {
    // Gloo also retires one that has timed out.
    if (!entries.empty() && entries.back().is_gloo) entries.back().call.stage = Stage::kIssued;
    return;
  }
  for (DumpEntry& one : std::span(oldest, entries.end())) {
    const bool is_leg = one.is_message && oldest->is_message && one.batch == oldest->batch &&
                        one.call.group == oldest->call.group;
    if (is_pending(one) && (is_leg || &one == &*oldest)) one.call.stage = Stage::kBlocking;
  }
}

/// `pg_status` goes by ids of the rank's own, which follow the order of the groups' numbers. It
/// counts only for a group without entries, since sends and receives overwrite its numbers.
void read_group_status(const Json& dump, std::span<const DumpEntry> entries, DumpedGroups& groups) {
  std::map<std::int64_t, std::optional<std::int64_t>> finished_by_id;
  for (const auto& [id, status] : container_at(dump, "pg_status", Json::value_t::object).items())
    finished_by_id[parse_digits(id).value_or(-1)] =
        whole_number_at(status, "last_completed_collective");
  std::map<std::int64_t, CallGroup*> by_number;
  for (auto& [name, group] : groups) by_number[parse_digits(name).value_or(-1)] = &group;
  if (by_number.contains(-1) || by_number.size() != finished_by_id.size()) return;

  std::map<std::int64_t, CallGroup*> by_id;
  auto group = by_number.begin();
  for (const std::int64_t id : std::views::keys(finished_by_id)) by_id[id] = (group++)->second;
  for (const DumpEntry& entry : entries) {
    const auto found = by_id.find(entry.group_id.value_or(-1));
    if (found == by_id.end() || found->second->name != entry.call.group) return;
    finished_by_id[found->first].reset();
  }
  for (const auto& [id, known] : by_id) known->finished = finished_by_id[id];
}

}  // namespace

LastMoves read_moves(const Json& dump) {
  LastMoves moves;
  DumpedGroups groups = read_config(dump);
  std::vector<DumpEntry> entries;
  for (const Json& given : container_at(dump, "entries", Json::value_t::array)) {
    if (!given.is_object()) continue;
    entries.push_back(read_entry(given, groups));
    moves.moved_at =
        std::max(moves.moved_at, clamp_time(whole_number_at(given, "time_created_ns").value_or(0)));
  }
  moves.seen_at = moves.moved_at;
  read_group_status(dump, entries, groups);
  finish_old_messages(dump, entries);
  pass_completions_back(entries);
  find_blocking(entries);
  for (DumpEntry& entry : entries) moves.calls.push_back(std::move(entry.call));
  for (auto& [name, group] : groups) moves.groups.push_back(std::move(group));
  return moves;
}

}  // namespace stepwatch::flight_recorder
